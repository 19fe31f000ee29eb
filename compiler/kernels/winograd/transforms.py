"""The matrices of Winograd's minimal filtering: y = A (G w * B x), for `outputs` results of a filter of `taps`.

It is Toom-Cook multiplication, transposed: evaluate two polynomials at some points, multiply, and interpolate. A
strided filter is a sum of unstrided ones, one for each phase of the input.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import polynomial

from compiler.ir.graph import Array

# Points come in pairs of near-unit size, which keeps the matrices' entries close to 1. An even size also has zero,
# and infinity is always the last.
_PAIRS = [(1,), (0.625, 1.5), (0.5, 1, 2), (0.375, 0.875, 1.25, 2)]
_LARGEST = 2 * len(_PAIRS) + 2
_MOST_OUTPUTS = 6  # more would spare few products, and waste more at the image's edge
_MOST_AXIS_GROWTH = 14  # of the rounding error; past this, single results are over 1e-5 from exact


@dataclass(frozen=True)
class Transform:
    outputs: int
    taps: int
    stride: int

    @property
    def size(self) -> int:
        """Of the input tile, and the number of multiplications."""
        return (self.outputs - 1) * self.stride + self.taps

    @property
    def of_input(self) -> Array:
        return _matrices(self)[0]

    @property
    def of_weights(self) -> Array:
        return _matrices(self)[1]

    @property
    def of_products(self) -> Array:
        return _matrices(self)[2]


@cache
def error_growth(transform: Transform) -> float:
    """The rounding error of the worst output on random data, over that of direct sums."""
    products = np.linalg.norm(transform.of_input, axis=1) * np.linalg.norm(transform.of_weights, axis=1)
    return float(np.linalg.norm(transform.of_products * products, axis=1).max() / transform.taps**0.5)


@cache
def transforms_for(taps: int, stride: int) -> list[Transform]:
    if taps <= stride:  # the windows do not overlap, so they have nothing to share
        return [Transform(1, 1, stride)] if taps == 1 else []
    longest = -(-taps // stride)
    fitting = (Transform(count, taps, stride) for count in range(2, min(_MOST_OUTPUTS, _LARGEST - longest + 1) + 1))
    return [transform for transform in fitting if error_growth(transform) <= _MOST_AXIS_GROWTH]


@cache
def _matrices(transform: Transform) -> tuple[Array, Array, Array]:
    size, stride = transform.size, transform.stride
    of_input, of_weights = np.zeros((size, size)), np.zeros((size, transform.taps))
    of_products, first = np.zeros((transform.outputs, size)), 0
    for phase in range(min(stride, transform.taps)):
        inputs, weights, products = _unstrided(transform.outputs, len(range(phase, transform.taps, stride)))
        own, first = slice(first, first + len(inputs)), first + len(inputs)
        of_input[own, phase::stride], of_weights[own, phase::stride], of_products[:, own] = inputs, weights, products
    return of_input, of_weights, of_products


def _unstrided(outputs: int, taps: int) -> tuple[Array, Array, Array]:
    if taps == 1:
        return np.eye(outputs), np.ones((outputs, 1)), np.eye(outputs)
    size = outputs + taps - 1
    points = [0.0] * (1 - size % 2) + [point * sign for point in _PAIRS[(size - 3) // 2] for sign in (1, -1)]
    others = [[other for other in points if other != point] for point in points]
    norms = [np.prod(point - np.array(rest)) for point, rest in zip(points, others, strict=True)]
    interpolation = [*([*polynomial.polyfromroots(rest), 0] for rest in others), polynomial.polyfromroots(points)]

    def evaluation(coefficients: int) -> Array:
        return np.vstack([np.vander(points, coefficients, increasing=True), np.eye(coefficients)[-1]])

    return np.array(interpolation), evaluation(taps) / np.array([*norms, 1])[:, None], evaluation(outputs).T
