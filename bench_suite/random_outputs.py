"""Outputs on which the reference disagrees with itself, because the model draws random numbers."""

import math
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from bench_suite.scales import find_fills

DRAWS = 16  # of the reference, on each input set
_MARGIN = 1.5
_MOST_ADDED_MARGIN = 3
_FEW_SAMPLES = 16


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
    has_fills: bool  # a mask, NaN or infinity, in the same places of each. The other fields are of the rest
    is_finite: bool
    is_discrete: bool
    size: Range  # the root mean square
    deviation: Range
    distance: Range | None  # from the first draw, if all have its shape

    @classmethod
    def of(cls, draws: Sequence[NDArray[Any]]) -> Self:
        dims = [
            (sizes[0], sizes[0]) if len(set(sizes)) == 1 else (min(sizes) // 2, 2 * max(sizes))
            for sizes in zip(*(draw.shape for draw in draws), strict=False)
        ]
        fills = find_fills(draws[0])
        if has_fills := bool(fills.any()) and all(np.array_equal(find_fills(draw), fills) for draw in draws):
            draws = [draw[~fills] for draw in draws]
        values = [_finite_values(draw) for draw in draws]
        sizes = [_rms(each) for each in values]
        distance = None
        if all(draw.shape == draws[0].shape for draw in draws):
            distance = Range(low=0, high=Range.around([_rms(each - values[0]) for each in values[1:]]).high)
        return cls(
            dims=dims,
            has_fills=has_fills,
            is_finite=all(np.isfinite(draw).all() for draw in draws),
            is_discrete=all(np.array_equal(each, each.round()) for each in values),
            size=Range.around(sizes),
            deviation=Range.around([_deviation(each) for each in values]),
            distance=distance,
        )

    def error(self, actual: NDArray[Any], reference: NDArray[Any], tolerance: float) -> float:
        """Zero if `actual` could be another draw. `reference` is the first."""
        if actual.dtype != reference.dtype or not fits(actual.shape, self.dims):
            return math.inf
        if self.has_fills:
            fills = find_fills(reference)
            if not np.allclose(actual[fills], reference[fills], rtol=0.5, equal_nan=True):
                return math.inf
            actual, reference = actual[~fills], reference[~fills]
        if self.is_finite and not np.isfinite(actual).all():
            return math.inf
        values = _finite_values(actual)
        errors = [self.size.error(_rms(values)), self.deviation.error(_deviation(values))]
        if self.distance:
            first = _finite_values(reference)
            if self.is_discrete and np.count_nonzero(values != first) <= _FEW_SAMPLES:
                return 0.0  # a sampled token or action may be any, however rare
            errors.append(self.distance.error(max(0, _rms(values - first) - tolerance * _rms(first))))
        return max(errors)


def fits(shape: Sequence[int], dims: Sequence[tuple[int, int]]) -> bool:
    return len(shape) == len(dims) and all(low <= size <= high for size, (low, high) in zip(shape, dims, strict=True))


def find_spreads(runs: Sequence[Sequence[Sequence[NDArray[Any]]]], drawn: Collection[int]) -> list[dict[int, Spread]]:
    """From the outputs of each draw on each input set: for each set, the spread of the outputs that vary, by index.

    Those in `drawn` depend on a random op. If they are indices or flags, their draws may all agree by chance.
    """
    varying = {index for index in drawn if runs[0][0][index].dtype.kind in "biu"} | {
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
