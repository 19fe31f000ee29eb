import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from bench_suite.accuracy import output_error, tolerance
from bench_suite.suites import Row

DTYPES = st.sampled_from(["?", "u1", "i4", "i8", "f2", "f4", "f8"])
SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=4)
quick = settings(max_examples=150, derandomize=True, deadline=None)


@quick
@given(st.data(), DTYPES, SHAPES)
def test_any_array_matches_itself_and_no_error_is_nan(data, dtype, shape):
    first, second = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))
    assert output_error(first.copy(), first) == 0
    assert output_error(first, second) >= 0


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
