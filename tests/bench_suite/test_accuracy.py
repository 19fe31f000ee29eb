import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from bench_suite.accuracy import output_error, tolerance, wrong_shares
from bench_suite.random_outputs import DRAWS, Spread
from bench_suite.suites import Row
from bot.core.samples import UNCOMPARABLE, OutputCheck
from bot.judge.accuracy import judge_accuracy

DTYPES = st.sampled_from(["?", "u1", "i4", "i8", "f2", "f4", "f8"])
SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=4)
quick = settings(max_examples=150, derandomize=True, deadline=None)


@quick
@given(st.data(), DTYPES, SHAPES)
def test_any_array_matches_itself_and_no_error_is_nan(data, dtype, shape):
    first, second = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))
    assert output_error(first.copy(), first) == 0
    assert output_error(first, second) >= 0
    assert not first.size or all(0 <= share <= 1 for share in wrong_shares(first, second, 1e-4))


@quick
@given(st.integers(-300, 300))
def test_the_error_is_relative(exponent):
    reference = np.array([[3.0, -4.0]]) * 10.0**exponent
    assert output_error(reference * 1.01, reference) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("actual", "reference"),
    [
        (np.ones((1, 3)), np.ones(3)),
        (np.ones(3, "f4"), np.ones(3)),
        (np.array([1, np.nan]), np.ones(2)),
        (np.ones(2), np.array([1, np.nan])),
        (np.array([1, np.inf]), np.array([1, -np.inf])),
        (np.array([1, np.inf]), np.array([1, np.nan])),
    ],
)
def test_a_different_kind_of_output_is_infinitely_wrong(actual, reference):
    assert output_error(actual, reference) == math.inf


def test_one_wrong_element_shows_in_a_large_tensor():
    reference = np.ones((1, 1_000_000))
    actual = reference.copy()
    actual[0, -1] = 1.01
    assert output_error(actual, reference) == pytest.approx(0.01)


def test_a_small_sample_does_not_hide_behind_a_large_one():
    assert output_error(np.array([[100.0], [1.1]]), np.array([[100.0], [1.0]])) == pytest.approx(0.1)


def test_rounding_around_zero_passes():
    assert output_error(np.array([[1.0], [1e-8]]), np.array([[1.0], [0.0]])) < 1e-5
    assert output_error(np.array([0.5]), np.zeros(1)) == 0.5


def test_indices_must_be_exact_and_quantised_bytes_near():
    assert output_error(np.array([30001]), np.array([30000])) == 1
    assert output_error(np.array([199], "u1"), np.array([200], "u1")) == pytest.approx(0.005)


def test_tolerance_follows_precision_unless_the_row_sets_it():
    assert tolerance(Row(name="a", source="a")) == 1e-4
    assert tolerance(Row(name="a", source="a", precision="fp16")) == 1e-2
    assert tolerance(Row(name="a", source="a", precision="fp16", tolerance=1e-6)) == 1e-6


@pytest.mark.parametrize("fill", [-1e4, -65504, -1e9, -3.4e38, -np.inf])
@pytest.mark.parametrize("masked", [0.02, 0.5, 0.98])
def test_one_wrong_logit_shows_beside_a_mask(fill, masked):
    random = np.random.default_rng(0)
    logits, mask = random.standard_normal((4, 100)), np.where(random.random((4, 100)) < masked, fill, 0)
    wrong = logits.copy()
    wrong.flat[np.argmax(mask)] += 0.01
    assert output_error(wrong + mask, logits + mask) > 1e-3
    assert output_error((logits + mask).astype("f4").astype("f8"), logits + mask) < 1e-6


@pytest.mark.parametrize(("boxes", "classes"), [(1, 80), (100, 1), (300, 80)])
@pytest.mark.parametrize("layout", [np.asarray, np.transpose, np.ravel, lambda rows: rows[None]])
def test_wrong_scores_show_beside_boxes(boxes, classes, layout):
    random = np.random.default_rng(0)
    places, scores = random.uniform(0, 640, (boxes, 4)), random.random((boxes, classes))

    def error(factor, limit):
        return output_error(*(layout(np.hstack([places, scores * each])) for each in (factor, 1)), limit)

    assert error(1.01, 1e-4) > 1e-3
    assert error(0, 1e-2) > 0.1


@pytest.mark.parametrize("shape", [(1, 8), (1, 1000), (64, 100), (4, 16, 16)])
@pytest.mark.parametrize("activation", [np.positive, np.tanh, lambda x: np.maximum(x, 0), lambda x: np.tanh(3 * x) + 1])
@pytest.mark.parametrize(("rounding", "limit"), [(1e-6, 1e-4), (5e-4, 1e-2)])
def test_values_that_are_small_by_chance_are_no_part_of_their_own(shape, activation, rounding, limit):
    random = np.random.default_rng(0)
    for _ in range(10):
        x = random.standard_normal(shape)
        assert output_error(activation(x + rounding * random.standard_normal(shape)), activation(x), limit) < limit


def test_a_small_quantised_value_may_be_a_step_off():
    steps = np.hstack([np.full((50, 2), 250.0), np.random.default_rng(0).integers(1, 3, (50, 40))])
    assert output_error((steps + np.eye(50, 42, 2)) * 2.5, steps * 2.5, 5e-2) < 5e-2


def spoiled(reference, values):
    """With other values at its start."""
    return np.concatenate([values, reference[len(values) :]]).astype(reference.dtype)


FLOATS, NOISE = np.random.default_rng(0).standard_normal((2, 1000))
INDICES = np.arange(5, 15)


@pytest.mark.parametrize(
    ("reference", "base", "head", "accuracy"),
    [
        (INDICES, spoiled(INDICES, [6, 5]), INDICES * 0, "broken"),
        (INDICES[:2], INDICES[1::-1], INDICES[:2] * 0, "broken"),
        (INDICES, spoiled(INDICES, [6, 5]), spoiled(INDICES, [5, 7, 6]), "already-failing"),
        (FLOATS, spoiled(FLOATS, [np.nan]), FLOATS * 0, "broken"),
        (FLOATS, spoiled(FLOATS, [np.nan]), spoiled(FLOATS * 1.001, [np.nan]), "broken"),
        (FLOATS, spoiled(FLOATS, [9]), FLOATS * 0, "broken"),
        (FLOATS, spoiled(FLOATS, [np.nan]), spoiled(FLOATS + 1e-6 * NOISE, [np.nan]), "already-failing"),
        (FLOATS, FLOATS + 1e-3 * NOISE, FLOATS + 1.2e-3 * NOISE[::-1], "already-failing"),
    ],
)
def test_how_much_is_wrong_counts_when_both_sides_fail(reference, base, head, accuracy):
    def check(actual):
        error = min(UNCOMPARABLE, output_error(actual, reference))
        return OutputCheck(error=error, output="y", wrong_shares={"y": wrong_shares(actual, reference, 1e-4)})

    assert judge_accuracy(check(base), check(head), 1e-4) == accuracy


@pytest.mark.parametrize("size", [1, 8, 1000])
def test_another_draw_is_plausible(size):
    random = np.random.default_rng(0)
    for _ in range(5):
        draws = random.standard_normal((DRAWS + 100, size))
        spread = Spread.of(draws[:DRAWS])
        assert not any(spread.error(draw, draws[0], 1e-4) for draw in draws[DRAWS:])
        assert spread.error(draws[0] * 0, draws[0], 1e-4) >= 1


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2"])
def test_a_reordered_sum_may_move_a_coarse_value_by_a_step(dtype):
    random = np.random.default_rng(0)
    exact = random.uniform(0, 250, (1, 100_000))
    reference, reordered = exact.astype(dtype), (exact + 1e-4 * random.standard_normal(exact.shape)).astype(dtype)
    assert 0 < output_error(reordered, reference) < 1e-5
    assert output_error((exact * 1.001).astype(dtype), reference) > 1e-4
    reordered[0, 0] += 2
    assert output_error(reordered, reference) > 1e-3


def test_one_wrong_class_in_a_map_of_bytes_shows():
    classes = np.arange(100_000).astype("u1") % 21
    assert output_error(spoiled(classes, [1]), classes) == pytest.approx(0.05)


@pytest.mark.parametrize("fill", [-1e9, -np.inf, np.nan])
def test_a_mask_hides_nothing_in_a_random_output(fill):
    is_masked = np.arange(100) % 2 == 0
    *draws, another = np.where(is_masked, fill, np.random.default_rng(0).standard_normal((DRAWS + 1, 100)))
    spread = Spread.of(draws)
    assert spread.error(another, draws[0], 1e-4) == 0
    no_values, no_mask = np.where(is_masked, another, 0), np.where(is_masked, 0, another)
    for wrong in (no_values, no_mask, another * 100, spoiled(another, [fill, np.nan])):
        assert spread.error(wrong, draws[0], 1e-4) >= 1
