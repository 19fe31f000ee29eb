"""Winograd convs, paired products and Strassen's method keep fp32 accuracy, and keep samples apart, on any input."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import compiler
from compiler.ir.contractions import Conv, Window
from compiler.kernels.gemm.method import Layer
from compiler.kernels.kernel import Lowering
from compiler.kernels.knobs import Knobs
from compiler.kernels.winograd.schedule import choose_winograd
from compiler.kernels.winograd.transforms import transforms_for
from compiler.target import find_target
from tests.compiler.graphs import HOST_TARGETS, check, every_target, model, normal, reference

ROWS, DEPTH, COLUMNS = 101, 1543, 523


def scales(count, decades, seed):
    return (10 ** np.random.default_rng(seed).uniform(-decades, decades, count)).astype(np.float32)


def replaced(array, where, value):
    array = array.copy()
    array[where] = value
    return array


X, W = normal(ROWS, DEPTH), normal(DEPTH, COLUMNS)
INPUTS = {
    "normal": X,
    "all positive": np.abs(X) * 255 + 1000,
    "after a relu": np.maximum(X, 0),
    "rows of any scale": X * scales(ROWS, 30, 1)[:, None],
    "one outlier": replaced(X, np.s_[:, 7], 1e5),
    "one-hot rows": np.eye(ROWS, DEPTH, dtype=np.float32),
    "one-hot rows beside dense ones": replaced(np.sign(X) * 1.9, np.s_[::2], np.eye(ROWS, DEPTH)[::2]),
    "two outliers that are paired": replaced(X, np.s_[:, [7, 7 + 258, 7 + 516]], 1e5),
}
UNEVEN = {
    "features of mixed scale": (X * scales(DEPTH, 6, 2), W / scales(DEPTH, 6, 2)[:, None]),
    "features and weights of unrelated scales": (X * scales(DEPTH, 4, 3), W * scales(DEPTH, 4, 4)[:, None]),
    "columns of mixed scale": (X, W * scales(COLUMNS, 8, 5)),
    "large features that meet zero weights": (replaced(X, np.s_[:, ::3], 1e20), replaced(W, np.s_[::3], 0)),
}
STRUCTURED = {
    "all positive": np.abs(W),
    "sparse": W * (np.abs(W) > 2.5),
    **{f"one is {value}": replaced(W, (3, 4), value) for value in (np.inf, np.nan, 1e30)},
}
METHODS = {"paired": ["pair_products"], "strassen": ["strassen"], "paired strassen": ["pair_products", "strassen"]}


@pytest.fixture(params=METHODS)
def multiplier(request, force):
    """Compiles a product with the weights by each method, and gives it as a function of one sample."""
    force(*request.param.split())

    def compile_with(w, **options):
        compiled = compiler.compile(model(f"float{[1, *X.shape]} x", "y = MatMul(x, w)", w=w), **options)
        assert [name for name in ("pair_products", "strassen") if compiled.pass_counts()[name]] == METHODS[
            request.param
        ]
        return lambda x: compiled.run([x[None]])[0][0]

    return compile_with


def worst_row_error(result, x, w):
    exact = x.astype(np.float64) @ w
    return (np.linalg.norm(result - exact, axis=-1) / np.linalg.norm(exact, axis=-1)).max()


@pytest.mark.parametrize("target", [target for target in HOST_TARGETS if target != "generic"])
def test_each_row_is_accurate(multiplier, target):
    multiply = multiplier(W, target=target, threads=2)
    for name, x in INPUTS.items():
        assert worst_row_error(multiply(x), x, W) < 1e-5, name


@pytest.mark.parametrize("name", UNEVEN)
def test_each_row_is_accurate_with_weights_of_mixed_scale(multiplier, name):
    x, w = UNEVEN[name]
    assert worst_row_error(multiplier(w, threads=2)(x), x, w) < 1e-5


def test_zeros_infinities_and_nans_stay_in_their_rows(multiplier):
    w, x = replaced(W, np.s_[:, 5], 0), X.copy()
    x[1], x[3, 9], x[5, -1], x[7, 0] = 0, np.inf, np.nan, -np.inf
    result = multiplier(w)(x)
    assert worst_row_error(result[::2], x[::2], w) < 1e-5
    assert not result[::2, 5].any()
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result[1:8:2], (x[1:8:2, :, None] * w).sum(axis=1))


@pytest.mark.parametrize(
    ("shape", "body", "fires"),
    [
        ((3, 51, DEPTH), "y = MatMul(x, w)", True),
        ((2, 50, DEPTH), "f = Flatten<axis=2>(x) y = MatMul(f, w)", True),
        ((ROWS, DEPTH), "y = MatMul(x, w)", False),
        ((10, 10, DEPTH), "t = Transpose<perm=[1,0,2]>(x) m = MatMul(t, w) y = Transpose<perm=[1,0,2]>(m)", False),
    ],
    ids=["odd rows", "flattened", "a sample a row", "sequence first"],
)
def test_strassen_never_changes_a_bit_of_another_sample(shape, body, fires, force):
    force("paired", "strassen")
    compiled, x = check(model(f"float{list(shape)} x", body, w=W)), normal(*shape)
    assert compiled.pass_counts()["strassen"] == fires
    before, after = (compiled.run([given])[0].reshape(len(x), -1) for given in (x, replaced(x, 0, x[0] ** 3)))
    np.testing.assert_array_equal(before[1:], after[1:])


@pytest.mark.parametrize(
    "body",
    ["y = MatMul(f, w)", "r = Reshape(f, image) t = Transpose<perm=[0,2,1]>(r) y = Conv(t, filters)"],
    ids=["matmul", "conv"],
)
def test_a_batch_that_comes_from_a_vector_keeps_its_samples_apart(body, force):
    force("paired", "strassen")
    constants = {"w": W[:200], "filters": W[:200].T[..., None], "table": normal(9, 200), "image": [1, 128, 200]}
    compiled = compiler.compile(model("int64[128] ids", f"f = Gather(table, ids) {body}", **constants))
    assert (compiled.pass_counts()["pair_products"], compiled.pass_counts()["strassen"]) == (1, 0)
    ids = np.arange(128) % 9
    before, after = (compiled.run([given])[0] for given in (ids, replaced(ids, 0, 5)))
    assert np.count_nonzero(before != after) == COLUMNS


@pytest.mark.parametrize("name", STRUCTURED)
def test_structured_or_extreme_weights_get_plain_products(name, force):
    force("paired", "strassen")
    counts = check(model(f"float[1,{ROWS},{DEPTH}] x", "y = MatMul(x, w)", w=STRUCTURED[name])).pass_counts()
    assert counts["pair_products"] == counts["strassen"] == 0


def test_winograd_is_costed_without_pairs_if_they_are_disabled(add_pipes):
    def tiles(**target):
        choices = []
        for size, channels in product((7, 14, 28), (32, 64, 256, 512)):
            conv, knobs = Conv(Window((3, 3), (1, 1), (1, 1)), 1), Knobs()
            lowering = Lowering(replace(find_target("avx512"), **target), 1, ["winograd"])
            choose_winograd(conv, (1, size, size, channels), Layer(size**2, 3, 3 * channels, channels), lowering, knobs)
            choices.append(knobs.declared["winograd"].value)
        return choices

    assert tiles() == tiles(microarchitecture="other")


def test_a_strided_conv_is_paired(add_pipes):
    proto = model(
        "float[2,72,11,9] x", "c = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w) y = Relu(c)", w=normal(150, 72, 3, 3)
    )
    assert check(proto, threads=2, disable=["winograd"]).pass_counts()["pair_products"] == 1


@pytest.mark.parametrize(("taps", "stride"), list(product(range(2, 8), (1, 2, 3))))
def test_every_transform_is_a_filter(taps, stride):
    for transform in transforms_for(taps, stride):
        x, w = normal(transform.size), normal(taps)
        result = transform.of_products @ (transform.of_input @ x * (transform.of_weights @ w))
        np.testing.assert_allclose(result, np.correlate(x, w)[::stride], atol=1e-6)


@every_target
def test_strided_winograd_redoes_a_tile_with_an_infinity(target):
    proto = model("float[1,160,37,34] x", "y = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)", w=normal(160, 160, 3, 3))
    x = replaced(normal(1, 160, 37, 34), (0, 40, 5, 33), np.inf)
    assert check(proto, {"x": x}, target=target).pass_counts()["winograd"] == 1


@every_target
@pytest.mark.parametrize(
    ("image", "weights", "threads"),
    [
        ((2, 40, 19, 22), (37, 3, 3), 1),
        ((1, 160, 14, 14), (192, 3, 3), 2),
        ((3, 48, 13, 13), (64, 5, 5), 3),
        ((1, 96, 17, 17), (96, 1, 7), 2),
        ((1, 96, 17, 17), (96, 3, 1), 1),
        ((1, 64, 23, 20), (80, 7, 1), 1),
    ],
)
def test_winograd_with_a_residual(image, weights, threads, target):
    (filters, *kernel), (batch, channels, *size) = weights, image
    inputs = f"float{list(image)} x, float{[batch, filters, *size]} r"
    proto = model(
        inputs, 'c = Conv<auto_pad="SAME_UPPER">(x, w) s = Add(c, r) y = Relu(s)', w=normal(filters, channels, *kernel)
    )
    assert check(proto, target=target, threads=threads).pass_counts()["winograd"] == 1


@every_target
def test_winograd_does_not_spread_an_infinity(target):
    proto = model("float[3,32,14,14] x", "c = Conv<pads=[1,1,1,1]>(x, w) y = Relu(c)", w=normal(32, 32, 3, 3))
    x = normal(3, 32, 14, 14) * scales(32, 3, 0)[:, None, None]
    compiled = check(proto, {"x": x}, target=target)
    assert compiled.pass_counts()["winograd"] == 1
    (clean,) = compiled.run([x])
    x[1, 3, 5, 6], x[1, 0, 13, 13], x[1, 9, 0, 12] = np.inf, -np.inf, np.nan
    (poisoned,), (expected,) = compiled.run([x]), reference(proto, {"x": x})
    np.testing.assert_array_equal(poisoned[::2], clean[::2])
    np.testing.assert_allclose(poisoned[1], expected[1], atol=1e-5 * clean.max())


@every_target
def test_grouped_winograd_keeps_an_infinity_in_its_group(target):
    proto = model("float[1,96,16,16] x", "y = Conv<pads=[1,1,1,1], group=3>(x, w)", w=normal(96, 32, 3, 3))
    x = replaced(normal(1, 96, 16, 16), (0, 40, 5, 5), np.inf)
    assert check(proto, {"x": x}, target=target).pass_counts()["winograd"] == 1


def test_a_mask_is_not_taken_for_the_batch(add_pipes):
    body = "a = MatMul(mask, x) t = Transpose<perm=[1,0,2]>(a) m = MatMul(t, w) y = Transpose<perm=[1,0,2]>(m)"
    compiled = check(model(f"float[2,50,{DEPTH}] x, float[50,50] mask", body, w=W))
    x, mask = normal(2, 50, DEPTH), normal(50, 50)
    before, after = (compiled.run([given, mask])[0] for given in (x, replaced(x, 0, x[0] ** 3)))
    np.testing.assert_array_equal(before[1], after[1])


def test_one_set_of_weights_serves_an_image_of_planes_and_one_of_pixels(add_pipes):
    body = "w = Transpose(stored) a = Conv(x, w) y = Conv(a, w)"
    assert check(model("float[1,128,80] x", body, stored=normal(16, 128, 128))).pass_counts()["pair_products"] == 2


def test_one_set_of_weights_serves_winograd_convs_with_and_without_groups():
    body = (
        "w = Transpose<perm=[3,2,0,1]>(stored) a = Conv<pads=[1,1,1,1]>(x, w) y = Conv<pads=[1,1,1,1], group=2>(a, w)"
    )
    assert check(model("float[1,64,24,24] x", body, stored=normal(3, 3, 64, 128))).pass_counts()["winograd"] == 2
