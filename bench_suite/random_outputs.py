"""Outputs on which the reference disagrees with itself, because the model draws random numbers."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

DRAWS = 16  # of the reference, on each input set
_MARGIN = 1.5
_MOST_ADDED_MARGIN = 3


class Range(BaseModel):
    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> Self:
        """A race makes far more draws than these, so the more they differ, the wider the margin."""
        low, high = min(values), max(values)
        ratio = high / low if low else math.inf
        return cls(
            low=low / _MARGIN / ratio / ratio,
            high=high * _MARGIN * min(ratio, _MOST_ADDED_MARGIN),
        )

    def error(self, value: float) -> float:
        """Zero inside, and past every tolerance outside."""
        return 0.0 if self.low <= value <= self.high else max(1.0, value / (self.high or 1))


class Spread(BaseModel):
    """What the reference's draws of one output, on one input set, have in common."""

    dims: list[tuple[int, int]]  # the least and the most of each
    is_finite: bool
    size: Range  # the root mean square
    deviation: Range
    distance: Range | None  # from the first draw, if all have its shape

    @classmethod
    def of(cls, draws: Sequence[NDArray[Any]]) -> Self:
        dims = [
            (sizes[0], sizes[0]) if len(set(sizes)) == 1 else (min(sizes) // 2, 2 * max(sizes))
            for sizes in zip(*(draw.shape for draw in draws), strict=False)
        ]
        values = [_finite_values(draw) for draw in draws]
        sizes = [_rms(each) for each in values]
        distance = None
        if all(draw.shape == draws[0].shape for draw in draws):
            distance = Range(low=0, high=Range.around([_rms(each - values[0]) for each in values[1:]]).high)
        return cls(
            dims=dims,
            is_finite=all(np.isfinite(draw).all() for draw in draws),
            size=Range.around(sizes),
            deviation=Range.around([_deviation(each) for each in values]),
            distance=distance,
        )

    def error(self, actual: NDArray[Any], reference: NDArray[Any], tolerance: float) -> float:
        """Zero if `actual` could be another draw. `reference` is the first."""
        if actual.dtype != reference.dtype or not fits(actual.shape, self.dims):
            return math.inf
        if self.is_finite and not np.isfinite(actual).all():
            return math.inf
        values = _finite_values(actual)
        errors = [self.size.error(_rms(values)), self.deviation.error(_deviation(values))]
        if self.distance:
            first = _finite_values(reference)
            errors.append(self.distance.error(max(0, _rms(values - first) - tolerance * _rms(first))))
        return max(errors)


def fits(shape: Sequence[int], dims: Sequence[tuple[int, int]]) -> bool:
    return len(shape) == len(dims) and all(low <= size <= high for size, (low, high) in zip(shape, dims, strict=True))


def find_spreads(runs: Sequence[Sequence[Sequence[NDArray[Any]]]]) -> list[dict[int, Spread]]:
    """From the outputs of each draw on each input set: for each set, the spread of the outputs that vary, by index."""
    varying = {
        index
        for first, *others in runs
        for other in others
        for index, output in enumerate(other)
        if not np.array_equal(output, first[index], equal_nan=True)
    }
    return [{index: Spread.of([draw[index] for draw in draws]) for index in sorted(varying)} for draws in runs]


def _finite_values(array: NDArray[Any]) -> NDArray[np.float64]:
    return np.nan_to_num(array.astype(np.float64).ravel(), posinf=0, neginf=0).clip(-1e150, 1e150)


def _rms(values: NDArray[np.float64]) -> float:
    return float(np.linalg.norm(values)) / math.sqrt(values.size or 1)


def _deviation(values: NDArray[np.float64]) -> float:
    return float(values.std()) if values.size else 0.0
