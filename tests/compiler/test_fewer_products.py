"""Winograd convs and paired products keep fp32 accuracy, and keep samples apart, on any input."""

import numpy as np
import pytest

import compiler
from tests.compiler.graphs import check, every_target, model, normal, reference

ROWS, DEPTH, COLUMNS = 29, 1543, 203


def scales(count, decades, seed):
    return (10 ** np.random.default_rng(seed).uniform(-decades, decades, count)).astype(np.float32)


def replaced(array, where, value):
    array = array.copy()
    array[where] = value
    return array


X, W = normal(ROWS, DEPTH), normal(DEPTH, COLUMNS)
OPERANDS = {
    "normal": (X, W),
    "all positive": (np.abs(X) * 255 + 1000, np.abs(W)),
    "after a relu": (np.maximum(X, 0), W),
    "rows of any scale": (X * scales(ROWS, 30, 1)[:, None], W),
    "features of mixed scale": (X * scales(DEPTH, 6, 2), W / scales(DEPTH, 6, 2)[:, None]),
    "features and weights of unrelated scales": (X * scales(DEPTH, 4, 3), W * scales(DEPTH, 4, 4)[:, None]),
    "columns of mixed scale": (X, W * scales(COLUMNS, 1, 5)),
    "one outlier": (replaced(X, np.s_[:, 7], 1e5), W),
    "one-hot rows": (np.eye(ROWS, DEPTH, dtype=np.float32), W),
    "large features that meet zero weights": (replaced(X, np.s_[:, ::3], 1e20), replaced(W, np.s_[::3], 0)),
    "sparse weights": (X, W * (np.abs(W) > 2.5)),
}


def multiply(x, w, **options):
    compiled = compiler.compile(model(f"float{list(x.shape)} x", "y = MatMul(x, w)", w=w), **options)
    assert compiled.pass_counts()["pair_products"] == 1
    return compiled.run([x])[0]


@pytest.mark.parametrize("name", OPERANDS)
def test_each_row_of_paired_products_is_accurate(name, add_pipes):
    x, w = OPERANDS[name]
    exact = x.astype(np.float64) @ w
    assert (np.linalg.norm(multiply(x, w, threads=2) - exact, axis=1) / np.linalg.norm(exact, axis=1)).max() < 1e-5


def test_zeros_infinities_and_nans_stay_in_their_rows(add_pipes):
    w, x = replaced(W, np.s_[:, 5], 0), X.copy()
    x[1], x[3, 9], x[5, -1], x[7, 0] = 0, np.inf, np.nan, -np.inf
    result = multiply(x, w)
    np.testing.assert_array_equal(result[::2], multiply(X, w)[::2])
    assert not result[::2, 5].any()
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(result[1:8:2], (x[1:8:2, :, None] * w).sum(axis=1))


@pytest.mark.parametrize(
    "weights", [*(replaced(W, (3, 4), value) for value in (np.inf, np.nan, 1e30)), W * scales(COLUMNS, 8, 5)]
)
def test_extreme_or_uneven_weights_are_not_paired(weights, add_pipes):
    proto = model(f"float[{ROWS},{DEPTH}] x", "y = MatMul(x, w)", w=weights)
    assert check(proto).pass_counts()["pair_products"] == 0


def test_a_strided_conv_is_paired(add_pipes):
    proto = model(
        "float[2,72,11,9] x", "c = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w) y = Relu(c)", w=normal(150, 72, 3, 3)
    )
    assert check(proto, threads=2).pass_counts()["pair_products"] == 1


@every_target
@pytest.mark.parametrize(
    ("image", "weights", "threads"),
    [
        ((2, 40, 19, 22), (37, 3, 3), 1),
        ((1, 160, 14, 14), (192, 3, 3), 2),
        ((3, 48, 13, 13), (64, 5, 5), 3),
        ((1, 96, 17, 17), (96, 1, 7), 2),
        ((1, 96, 17, 17), (96, 3, 1), 1),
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
