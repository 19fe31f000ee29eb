"""The scale at which each part of an output is judged, so that large values hide no error in small ones.

Some values of any tensor are near zero by chance, and their rounding errors are as large as those of the rest. So small
values count as a part of their own only if there are too many of them for chance.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

Floats = NDArray[np.float64]

_LEAST_MASK = 1e3  # the usual fill values are -1e4, -65504, -1e9 and the lowest float
_MASK_GAP = 32
_CHANCE = 1e-4
_CROWDING = 8  # times as many as chance would give
_VARIED_SLICE = 3  # the values of a slice are often alike, so it counts as this many at most
_FLOOR_TOLERANCES, _HIGHEST_FLOOR = 100, 0.1  # each as a share of the largest value
_MOST_SAMPLED = 2**16
_FEWEST_VALUES = 4


class Scales:
    """Of one reference output, given as its magnitudes, with zero in place of what is not finite."""

    def __init__(self, magnitudes: Floats, tolerance: float) -> None:
        self.of_values, self._unmasked = _without_masks(magnitudes)
        peak = float(self._unmasked.max())
        # A result of cancellation, such as 1 - tanh(x), is no more exact than the large values are.
        self._floor = min(1.0, min(_FLOOR_TOLERANCES * tolerance, _HIGHEST_FLOOR) * peak)
        self._has_parts = peak > 0 and not _is_quantised(_sample(self._unmasked))
        for axis in range(magnitudes.ndim) if self._has_parts else ():
            self._narrow_slices(axis)

    def small_values_error(self, differences: Floats) -> float:
        """For parts that follow no axis. Each holds some large values that happen to be small, so quartiles decide."""
        sizes, gaps, errors = _sample(self._unmasked), _sample(differences), [0.0]
        for top in _part_tops(sizes, np.ones(sizes.shape), self._floor) if self._has_parts else ():
            if (inside := (sizes > 0) & (sizes <= top)).sum() >= _FEWEST_VALUES:
                size, gap = (float(np.quantile(each[inside], 0.75, method="lower")) for each in (sizes, gaps))
                errors.append(gap / max(size, self._floor))
        return max(errors)

    def _narrow_slices(self, axis: int) -> None:
        """Such as the columns of scores beside those of boxes."""
        if self._unmasked.shape[axis] in (1, self._unmasked.size):
            return
        others = tuple(other for other in range(self._unmasked.ndim) if other != axis)
        peaks = self._unmasked.max(others, keepdims=True)
        weights = np.where(self._unmasked.min(others, keepdims=True) < 0.9 * peaks, _VARIED_SLICE, 1.0)
        scales = np.full(peaks.shape, np.inf)
        for top in _part_tops(peaks.ravel(), weights.ravel(), self._floor):
            scales[(peaks > 0) & (peaks <= top)] = max(top, self._floor)
        if np.isfinite(scales).any():
            is_mask = self.of_values > self._unmasked.max()
            self.of_values = np.where(is_mask, self.of_values, np.minimum(self.of_values, scales))


def find_fills(array: NDArray[Any]) -> NDArray[np.bool_]:
    """Where an array has NaN, infinity, or a mask beside its real values."""
    is_finite: NDArray[np.bool_] = np.isfinite(array)
    if array.dtype.kind != "f" or not array.size:
        return ~is_finite
    magnitudes = np.where(is_finite, np.abs(array), 0).astype(np.float64)
    real = float(_without_masks(magnitudes)[1].max())
    return ~is_finite | (magnitudes > (real or np.inf))


def _without_masks(magnitudes: Floats) -> tuple[Floats, Floats]:
    """Each value's scale, and the magnitudes with zero in place of any huge values that stand apart."""
    rest = magnitudes
    while (peak := rest.max()) >= _LEAST_MASK:
        lower = np.where(rest < peak / 4, rest, 0)
        share = lower.max() / peak
        if share and (share > 1 / _MASK_GAP or share ** np.count_nonzero(lower) > _CHANCE):
            break
        rest = lower
    scale = np.array(peak or 1.0)  # beside nothing but zeros, the error is absolute
    return scale if rest is magnitudes else np.maximum(magnitudes, scale), rest


def _part_tops(sizes: Floats, weights: Floats, floor: float) -> Iterator[float]:
    """Each size, largest first, up to which there are far more sizes than the larger ones would give by chance."""
    order = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
    sizes, counts = sizes[order], np.cumsum(weights[order])
    inside = len(sizes)
    while inside and sizes[inside - 1] > floor:
        if inside := int(np.searchsorted(sizes, sizes[inside - 1] / 2, side="right")):
            top, count = float(sizes[inside - 1]), counts[inside - 1]
            by_chance = counts[-1] * (top / sizes[(inside + len(sizes)) // 2])
            if count > _CROWDING * by_chance and gammainc(count, by_chance) < _CHANCE:
                yield top


def _is_quantised(sizes: Floats) -> bool:
    """On a grid of 8 bits, where a small value may be one whole step off."""
    levels = np.unique(np.append(sizes, 0))
    if not 2 < len(levels) <= 257 or levels[-1] / 256.5 > (step := np.diff(levels).min()):
        return False
    return bool(np.allclose(levels / step, np.round(levels / step), rtol=0, atol=0.02))


def _sample(values: Floats) -> Floats:
    """The same places of every array of one size."""
    if values.size <= _MOST_SAMPLED:
        return values.ravel()
    return values.ravel()[np.random.default_rng(0).integers(values.size, size=_MOST_SAMPLED)]
