"""The matrices of Winograd's minimal filtering: y = A (G w * B x), for `outputs` results of a filter of `taps`.

It is Toom-Cook multiplication, transposed: evaluate two polynomials at some points, multiply, and interpolate.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import polynomial

from compiler.ir.graph import Array

# Infinity is always the last. Points come in pairs of near-unit size, which keeps the matrices' entries close to 1.
_POINTS = {1: (), 4: (0, 1, -1), 6: (0, 0.625, -0.625, 1.5, -1.5), 8: (0, 1, -1, 0.5, -0.5, 2, -2)}
SIZES = tuple(_POINTS)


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


def _evaluation(size: int, coefficients: int) -> Array:
    return np.vstack(
        [np.vander(np.array(_POINTS[size], float), coefficients, increasing=True), np.eye(coefficients)[-1]]
    )


@cache
def _interpolation(size: int) -> Array:
    points = _POINTS[size]
    rows = [[*polynomial.polyfromroots([other for other in points if other != point]), 0] for point in points]
    return np.array([*rows, polynomial.polyfromroots(points)])
