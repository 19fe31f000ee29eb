"""How far an output is from its reference, and how far it may be."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench_suite.suites import Precision, Row

TOLERANCES: dict[Precision, float] = {
    # Summing in another order costs about 1e-6 over a model and Winograd about 1e-5. One fp16 step costs 5e-4.
    "fp32": 1e-4,
    # Each stored activation is rounded by up to 2^-11, and 100 layers add up like a random walk: 5e-3, doubled.
    "fp16": 1e-2,
    # The same walk with 3 bits fewer.
    "bf16": 8e-2,
    # The reference runs QDQ graphs in float. Integer kernels round some values a step away, which costs about 1.5e-2.
    "int8": 5e-2,
}
# A sample near zero, such as a lone logit, is judged against this share of the mean sample norm.
NORM_FLOOR = 1e-2


def tolerance(row: Row) -> float:
    return row.tolerance or TOLERANCES[row.precision]


def output_error(actual: NDArray[Any], reference: NDArray[Any]) -> float:
    """The worse of the per-sample norm-wise error and the worst element's error over the largest reference value.

    A different shape, dtype or pattern of non-finite values gives infinity.
    """
    if actual.shape != reference.shape or actual.dtype != reference.dtype:
        return math.inf
    if reference.dtype.kind == "b" or (reference.dtype.kind in "iu" and reference.itemsize > 1):
        # Indices and flags have no near miss: token 30001 isn't almost token 30000. Bytes are quantised values.
        return 0.0 if np.array_equal(actual, reference) else 1.0
    finite = np.isfinite(reference)
    if not np.array_equal(finite, np.isfinite(actual)):
        return math.inf
    if not np.array_equal(actual[~finite], reference[~finite], equal_nan=True):
        return math.inf
    if reference.size == 0:
        return 0.0
    samples = reference.shape[0] if reference.ndim > 1 else 1
    got, expected = (
        np.where(finite, array, 0).astype(np.float64).reshape(samples, -1) for array in (actual, reference)
    )
    peak = np.abs(expected).max()
    if peak == 0:
        return float(np.abs(got).max())
    with np.errstate(over="ignore"):
        difference = (got - expected) / peak
        norms = np.linalg.norm(expected / peak, axis=1)
        norm_wise = np.linalg.norm(difference, axis=1) / np.maximum(norms, NORM_FLOOR * norms.mean())
    return float(max(norm_wise.max(), np.abs(difference).max()))
