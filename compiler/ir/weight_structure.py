"""What a layer's weights promise about its results, which a faster way of computing them must not break.

Winograd's method, paired products and Strassen's method round as if every weight had the typical size of its row and
column. That is harmless only for weights that are dense, of mixed sign and otherwise without structure.
"""

from dataclasses import dataclass

import numpy as np

from compiler.ir.graph import FLOAT32, Array

_SMALL, _NEGLIGIBLE = 2.0**-6, 2.0**-20  # of a weight's typical size; normal weights have 1.2% and one in a million
_MOST_SMALL_SHARE = 1 / 5  # of a column
_MOST_STRAY_ZEROS = 2  # in a row or a column; rounding to 16 bits makes a few
_MOST_ZERO_SHARE = 2**-15
_FEW = 1 / 16  # of a column's weights: so few exceptions leave it single-signed or whole, and make no pattern
_MOST_ROW_DOMINANCE = 32  # of a row's typical size in a column, over that column's root mean square
_COLUMN_RANGE = 2.0**100  # of a column's largest weight, either way
_ROW_RANGE = 2.0**-50  # of a row's typical size, relative to the columns'; its square must not underflow
_FIXED_POINT_BITS = 9
_SAMPLED_ROWS = 16


@dataclass(frozen=True)
class Scales:
    """The typical size of weights[..., r, c] is rows[..., r] * columns[..., c]. The largest row scale is 1.

    A row or a column of zeros has the scale 0.
    """

    rows: Array
    columns: Array


def has_whole_column(weights: Array) -> bool:
    """Whether a column of [..., rows, columns] holds almost only whole numbers, or short binary fractions such as 3/8.

    Plain sums of their products with whole numbers are exact.
    """

    def fractions(columns: Array) -> Array:
        _, exponents = np.frexp(np.abs(columns).max(axis=-1, keepdims=True, initial=0))
        # Past 2^24 every float32 is whole, which promises nothing.
        shifts = np.where((exponents > _FIXED_POINT_BITS) & (exponents <= 24), 0, _FIXED_POINT_BITS - exponents)
        steps = np.ldexp(columns, shifts)
        return np.asarray(np.count_nonzero(steps != np.rint(steps), axis=-1))

    sample = _some_rows(weights).swapaxes(-1, -2)
    suspects = weights.swapaxes(-1, -2)[2 * fractions(sample) <= sample.shape[-1]]  # spares a pass over most weights
    return bool((fractions(suspects) < _FEW * np.count_nonzero(suspects, axis=-1)).any())


def has_equal_columns(weights: Array) -> bool:
    """Whether two columns of [..., rows, columns] seem to be equal, so that their results should tie. Zeros aside."""
    sample = _some_rows(weights).swapaxes(-1, -2)
    columns = sample[sample.any(axis=-1)]
    return len({column.tobytes() for column in columns}) < len(columns)


def _some_rows(weights: Array) -> Array:
    return weights[..., :: max(weights.shape[-2] // _SAMPLED_ROWS, 1), :]


def dense_scales(weights: Array) -> Scales | None:
    """For weights [..., taps, rows, columns], whose taps share their scales. None if they have structure."""
    weights = weights.astype(FLOAT32, copy=False)
    *batch, taps, _, columns = weights.shape
    matrix = weights.reshape(*batch, -1, columns)
    peaks = np.maximum(-matrix.min(axis=-2), matrix.max(axis=-2))
    negative, positive = (is_so.sum(axis=-2, dtype=np.int32) for is_so in (matrix < 0, matrix > 0))
    is_mixed = np.minimum(negative, positive) > _FEW * (negative + positive)
    is_mixed &= (peaks > 1 / _COLUMN_RANGE) & (peaks < _COLUMN_RANGE)
    if not (is_mixed | (peaks == 0)).all() or has_whole_column(matrix):
        return None

    squares = weights * reciprocal(peaks)[..., None, None, :]
    np.square(squares, out=squares)
    energy = squares.mean(axis=-3) if taps > 1 else squares[..., 0, :, :]
    column_means = energy.mean(axis=-2)
    by_row = _relative_mean(energy, column_means)
    by_column = _relative_mean(energy.swapaxes(-1, -2), by_row)
    strongest = by_row.max(axis=-1, keepdims=True)
    if weights.swapaxes(-2, -3)[by_row < _ROW_RANGE**2].any():
        return None
    # Large weights in some columns must not make a feature count for more in the others.
    if (strongest * by_column > _MOST_ROW_DOMINANCE**2 * column_means).any():
        return None

    squares *= reciprocal(by_row)[..., None, :, None]
    is_small = squares < by_column[..., None, None, :] * _SMALL**2
    is_small[np.broadcast_to(by_row[..., None, :] == 0, is_small.shape[:-1])] = False
    rows = taps * np.count_nonzero(by_row, axis=-1)[..., None]
    if (is_small.sum(axis=(-3, -2), dtype=np.int32) >= np.maximum(_MOST_SMALL_SHARE * rows, 1)).any():
        return None
    is_negligible = is_small & (squares < by_column[..., None, None, :] * _NEGLIGIBLE**2)
    if is_negligible.any() and _has_pattern(is_negligible, is_negligible & (weights == 0)):
        return None
    return Scales(np.sqrt(by_row * reciprocal(strongest)), np.sqrt(by_column * strongest) * peaks)


def reciprocal(scales: Array) -> Array:
    """0 for 0."""
    return np.asarray(1 / np.where(scales == 0, np.inf, scales), FLOAT32)


def _relative_mean(squares: Array, sizes: Array) -> Array:
    """Along the last axis, of squares / sizes where the size is not 0."""
    counts = np.maximum(np.count_nonzero(sizes, axis=-1), 1)[..., None]
    with np.errstate(over="ignore", invalid="ignore"):  # a row that is too faint, which is refused
        return np.asarray(np.einsum("...ij,...j->...i", squares, reciprocal(sizes)) / counts, FLOAT32)


def _has_pattern(is_negligible: Array, is_zero: Array) -> bool:
    """Whether such weights are more than strays. Both are [..., taps, rows, columns]."""
    if np.count_nonzero(is_zero) > _MOST_ZERO_SHARE * is_zero.size:
        return True
    return any(
        is_zero.sum(axis=(-3, axis), dtype=np.int32).max() > _MOST_STRAY_ZEROS
        or is_negligible.sum(axis=(-3, axis), dtype=np.int32).max()
        > _MOST_STRAY_ZEROS + _FEW * is_zero.shape[-3] * is_zero.shape[axis]
        for axis in (-2, -1)
    )
