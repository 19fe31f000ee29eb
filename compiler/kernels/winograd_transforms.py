"""The matrices of Winograd's minimal filtering: y = A (G w * B x), for `outputs` results of a filter of `taps`.

It is Toom-Cook multiplication, transposed: evaluate two polynomials at some points, multiply, and interpolate.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import polynomial

from compiler.ir.graph import Array

# Infinity is always the last. Points come in pairs of near-unit size, which keeps the matrices' entries close to 1.
_PAIRS = [(1,), (0.625, 1.5), (0.5, 1, 2), (0.375, 0.875, 1.25, 2)]
_POINTS = {1: ()} | {2 * len(sizes) + 2: (0, *(size * sign for size in sizes for sign in (1, -1))) for sizes in _PAIRS}
_MOST_ERROR_GROWTH = 32  # which leaves a layer about 2e-6 from exact
_MOST_OUTPUTS = 6  # more would spare few products, and waste more at the image's edge


@dataclass(frozen=True)
class Transform:
    outputs: int
    taps: int

    @property
    def size(self) -> int:
        """Of the input tile, and the number of multiplications."""
        return self.outputs + self.taps - 1

    @property
    def of_input(self) -> Array:
        return _interpolation(self.size)

    @property
    def of_weights(self) -> Array:
        points = _POINTS[self.size]
        norms = [np.prod([point - other for other in points if other != point]) for point in points]
        return np.asarray(_evaluation(self.size, self.taps) / np.array([*norms, 1])[:, None])

    @property
    def of_products(self) -> Array:
        return _evaluation(self.size, self.outputs).T

    @cached_property
    def error_growth(self) -> float:
        """The rounding error of the worst output on random data, over that of direct sums."""
        products = np.linalg.norm(self.of_input, axis=1) * np.linalg.norm(self.of_weights, axis=1)
        return float(np.linalg.norm(self.of_products * products, axis=1).max() / self.taps**0.5)


@cache
def transforms_for(taps: int) -> list[Transform]:
    sizes = (size for size in _POINTS if 1 < taps < size < taps + _MOST_OUTPUTS or size == taps == 1)
    return [Transform(size - taps + 1, taps) for size in sizes]


def is_accurate(down: Transform, across: Transform) -> bool:
    return down.error_growth * across.error_growth <= _MOST_ERROR_GROWTH


def _evaluation(size: int, coefficients: int) -> Array:
    return np.vstack(
        [np.vander(np.array(_POINTS[size], float), coefficients, increasing=True), np.eye(coefficients)[-1]]
    )


@cache
def _interpolation(size: int) -> Array:
    points = _POINTS[size]
    rows = [[*polynomial.polyfromroots([other for other in points if other != point]), 0] for point in points]
    return np.array([*rows, polynomial.polyfromroots(points)])
