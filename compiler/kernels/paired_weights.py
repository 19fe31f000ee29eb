"""Prepares weights for `PairedContraction`: all the work that can be done when compiling."""

from dataclasses import dataclass

import numpy as np

from compiler.ir.graph import FLOAT32, Array
from compiler.kernels.kernel import ceil_div, round_up

TRIPLES_A_TURN = 2
_SAFE_RANGE = 2.0**40  # of a row's norm, either way: scaling by such powers of two is exact
_HEAVIEST_PAIRS = 8  # the mean square of w0 * w1 in a column. It is 1 for normal weights, and errors grow with its root


@dataclass(frozen=True)
class PairedWeights:
    """weights[d, c] = depth_scales[d] * balanced[d, c] * column_scales[c], where both scales are powers of two."""

    triples: Array  # `balanced`, with rows t, third + t and 2 * third + t side by side
    depth_scales: Array
    column_scales: Array
    column_terms: Array  # the sum of w0 * w1


def _nearest_power_of_two(values: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(np.exp2(np.rint(np.log2(values))), FLOAT32)


def _inverse(scales: Array) -> Array:
    return np.asarray(1 / np.where(scales == 0, np.inf, scales), FLOAT32)


def pair_weights(weights: Array) -> PairedWeights | None:
    """For weights [..., depth, columns]. None if they are too extreme or too uneven for the result to be accurate."""
    *batch, depth, columns = weights.shape
    third = round_up(ceil_div(depth, 3), TRIPLES_A_TURN)
    weights = weights.astype(FLOAT32, copy=False)
    with np.errstate(all="ignore"):
        norms = np.sqrt(np.einsum("...dc,...dc->...d", weights, weights) / columns)
    is_extreme = ~((norms > 1 / _SAFE_RANGE) & (norms < _SAFE_RANGE))
    if weights[is_extreme].any():
        return None
    # Random signs stop the products x0 * x1 of a ReLU's outputs from piling up in the sums.
    signs = np.random.default_rng(0).choice(np.array([-1, 1], FLOAT32), depth)
    depth_scales = _nearest_power_of_two(norms) * signs
    triples = np.zeros((*batch, third, 3, columns), FLOAT32)
    for part in range(3):
        rows = slice(part * third, (part + 1) * third)
        factors = _inverse(depth_scales[..., rows, None])
        np.multiply(weights[..., rows, :], factors, out=triples[..., : factors.shape[-2], part, :])
    balanced = triples.reshape(*batch, 3 * third, columns)
    column_scales = _nearest_power_of_two(np.sqrt(np.einsum("...dc,...dc->...c", balanced, balanced) / depth))
    if balanced.swapaxes(-1, -2)[column_scales < 1 / _SAFE_RANGE].any():
        return None
    balanced *= _inverse(column_scales[..., None, :])
    pairs = triples[..., 0, :] * triples[..., 1, :]
    heaviness = np.einsum("...tc,...tc->...c", pairs, pairs) / third
    if np.sum(heaviness * column_scales**2) > _HEAVIEST_PAIRS * np.sum(column_scales**2):
        return None
    return PairedWeights(balanced, depth_scales, column_scales, pairs.sum(axis=-2, dtype=np.float64).astype(FLOAT32))
