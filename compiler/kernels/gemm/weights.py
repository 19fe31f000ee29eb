"""Prepares a GEMM's weights when compiling: cuts them into panels, and equilibrates them where the method needs it."""

from dataclasses import dataclass

import numpy as np

from compiler.ir.graph import FLOAT32, Array
from compiler.ir.weight_structure import dense_scales, has_equal_columns, reciprocal
from compiler.kernels.gemm.method import TRIPLES_A_K_STEP
from compiler.kernels.gemm.strassen import RIGHT_SIGNS
from compiler.kernels.kernel import ceil_div, round_up

_TINY = 2.0**-14  # a larger scaled weight outlasts the rounding of any sum
# The mean square of w0 * w1 in a column. It is 1 for normal weights, and errors grow with its root.
# They grow with K too, so past `_SHORT_K` only half of this is allowed.
_HEAVIEST_PAIRS, _SHORT_K = 32, 2048


@dataclass(frozen=True)
class EquilibratedWeights:
    """weights[k, c] = k_scales[k] * scaled[k, c] * column_scales[c], where both scales are powers of two."""

    # `scaled`, or Strassen's sums of it in turn, with rows t, third + t and 2 * third + t side by side.
    triples: Array
    k_scales: Array
    column_scales: Array
    column_terms: Array  # the sums of w0 * w1; for Strassen, [vectors, products, lanes]

    @property
    def tables(self) -> list[Array]:
        return [self.k_scales, self.column_scales, self.column_terms]


def _nearest_power_of_two(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.exp2(np.rint(np.log2(values))), FLOAT32)


def equilibrate_weights(weights: Array, lanes: int, is_strassen: bool) -> EquilibratedWeights | None:
    """For weights [..., K, columns]. None if the result would be less accurate than plain sums."""
    (*batch, k, columns), fold = weights.shape, 1 + is_strassen
    third, width = round_up(ceil_div(k, 3 * fold), TRIPLES_A_K_STEP), round_up(columns, fold * lanes)
    weights = weights.astype(FLOAT32, copy=False)
    scales = dense_scales(weights[..., None, :, :])
    # Strassen's method rounds neighbouring vectors of columns in different ways.
    if scales is None or (is_strassen and has_equal_columns(weights)):
        return None
    # Random signs stop the products x0 * x1 of a ReLU's outputs from piling up in the sums.
    signs = np.random.default_rng(0).choice(np.array([-1, 1], FLOAT32), k)
    k_scales = _nearest_power_of_two(scales.rows) * signs
    column_scales = np.zeros((*batch, width), FLOAT32)
    column_scales[..., :columns] = _nearest_power_of_two(scales.columns)
    triples = np.zeros((*batch, fold, third, 3, width), FLOAT32)
    for at in range(3 * fold):
        rows = slice(at * third, (at + 1) * third)
        factors = reciprocal(k_scales[..., rows, None])
        np.multiply(weights[..., rows, :], factors, out=triples[..., at // 3, : factors.shape[-2], at % 3, :columns])
    triples *= reciprocal(column_scales)[..., None, None, None, :]
    pairs = triples[..., 0, :] * triples[..., 1, :]
    heaviness = np.einsum("...ftc,...ftc->...c", pairs, pairs)[..., :columns] / (fold * third)
    # Rounding a column's scale to a power of two is no fault of its weights.
    heaviness *= (column_scales[..., :columns] * reciprocal(scales.columns)) ** 4
    if heaviness.max() > _HEAVIEST_PAIRS / (1 + (k > _SHORT_K)):
        return None
    if is_strassen:
        triples = _strassen_sums(triples, lanes)
        pairs = triples[..., 0, :] * triples[..., 1, :]
    terms = pairs.sum(axis=-2, dtype=np.float64).astype(FLOAT32)
    by_vector = terms.reshape(*terms.shape[:-1], -1, lanes).swapaxes(-2, -3).reshape(*batch, -1)
    return EquilibratedWeights(triples.reshape(*batch, -1, width // fold), k_scales, column_scales, by_vector)


def _strassen_sums(triples: Array, lanes: int) -> Array:
    """[..., 2, third, 3, columns] to [..., 7, third, 3, columns / 2]."""
    *batch, _, third, _, _ = triples.shape
    vectors = triples.reshape(*batch, 2, 3 * third, -1, 2, lanes)
    quarters = np.moveaxis(vectors, -2, -4).reshape(*batch, 4, -1)
    # A weight that vanished in a sum would come back as 0 for a row that is done plainly, and make NaN of an infinity.
    *at, _, position = tiny = np.nonzero(np.abs(quarters) < _TINY)
    least = np.spacing(np.abs(quarters.swapaxes(-1, -2)[*at, position]).max(axis=-1))
    quarters[tiny] = np.sign(quarters[tiny]) * np.maximum(np.abs(quarters[tiny]), least)
    return np.asarray(np.array(RIGHT_SIGNS, FLOAT32) @ quarters).reshape(*batch, len(RIGHT_SIGNS), third, 3, -1)


def pack_panels(weights: Array, width: int) -> Array:
    """[..., K, columns] as [..., panels, K, width]."""
    missing = -weights.shape[-1] % width
    if missing:
        weights = np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, missing)])
    return weights.reshape(*weights.shape[:-1], -1, width).swapaxes(-2, -3)
