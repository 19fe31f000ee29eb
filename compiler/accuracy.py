"""How far one result is from another."""

import math

import numpy as np

from compiler.ir.graph import Array


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference within a sample, over that sample's largest finite value."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if expected.size == 0:
        return 0.0
    samples = len(expected) if expected.ndim > 1 else 1
    got, wanted = (array.astype(np.float64).reshape(samples, -1) for array in (actual, expected))
    with np.errstate(all="ignore"):
        differences = np.where((got == wanted) | (np.isnan(got) & np.isnan(wanted)), 0, np.abs(got - wanted))
    peaks = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(axis=1)
    # A sample near zero, such as a lone logit, is judged on the scale of the others.
    scales = np.maximum(peaks, peaks.mean() / 100) if peaks.any() else 1
    return float(np.nan_to_num((differences.max(axis=1) / scales).max(), nan=math.inf, posinf=math.inf))
