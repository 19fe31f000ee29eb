"""What a layer's weights promise about its results, which a faster way of computing them must not break.

Winograd's method, paired products and Strassen's method round as if every weight had the typical size of its row and
column. That is harmless only for weights that are dense, of mixed sign and otherwise without structure.
"""

from dataclasses import dataclass

import numpy as np

from compiler.ir.graph import FLOAT32, Array

_SMALL = 1 / 64  # of a weight's typical size
_MOST_SMALL_SHARE = 1 / 4  # of a column; normal weights have 1.2%
_MOST_STRAY_ZEROS = 2  # in a row or a column: rounding to 16 bits makes about one in a million weights zero
_MOST_ZERO_SHARE = 2**-15
_MOST_ROW_DOMINANCE = 32  # of a row's typical size in a column, over that column's root mean square
_COLUMN_RANGE = 2.0**100  # of a column's largest weight, either way
_ROW_RANGE = 2.0**-50  # of a row's typical size, relative to the columns'; its square must not underflow
_FIXED_POINT_BITS = 9
_FIRST_ROWS = 16


@dataclass(frozen=True)
class Scales:
    """The typical size of weights[..., r, c] is rows[..., r] * columns[..., c]. The largest row scale is 1.

    A row or a column of zeros has the scale 0.
    """

    rows: Array
    columns: Array


def has_whole_column(weights: Array) -> bool:
    """Whether a column of [..., rows, columns] holds only whole numbers, or short binary fractions such as 3/8.

    Plain sums of its products with whole numbers are exact.
    """

    def are_whole(columns: Array) -> Array:
        _, exponents = np.frexp(np.abs(columns).max(axis=-1, keepdims=True, initial=0))
        steps = np.ldexp(columns, np.maximum(_FIXED_POINT_BITS - exponents, 0))
        return np.asarray((steps == np.rint(steps)).all(axis=-1))

    by_column = weights.swapaxes(-1, -2)
    suspects = by_column[are_whole(by_column[..., :_FIRST_ROWS])]  # which spares a pass over most weights
    return bool(suspects[are_whole(suspects)].any())


def dense_scales(weights: Array) -> Scales | None:
    """For weights [..., taps, rows, columns], whose taps share their scales. None if they have structure."""
    weights = weights.astype(FLOAT32, copy=False)
    *batch, taps, _, columns = weights.shape
    matrix = weights.reshape(*batch, -1, columns)
    lowest, highest = matrix.min(axis=-2), matrix.max(axis=-2)
    peaks = np.maximum(-lowest, highest)
    is_mixed = (lowest < 0) & (highest > 0) & (peaks > 1 / _COLUMN_RANGE) & (peaks < _COLUMN_RANGE)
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
    if _has_pattern_of_zeros(is_small & (weights == 0)):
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


def _has_pattern_of_zeros(is_zero: Array) -> bool:
    """For [..., taps, rows, columns]."""
    count = int(np.count_nonzero(is_zero))
    if count > _MOST_ZERO_SHARE * is_zero.size:
        return True
    return count > _MOST_STRAY_ZEROS and any(
        is_zero.sum(axis=(-3, axis)).max() > _MOST_STRAY_ZEROS for axis in (-2, -1)
    )
