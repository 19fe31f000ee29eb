"""How far an output is from its reference, and how far it may be."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench_suite.scales import Floats, Scales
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
ERROR_LEVELS = 20
_QUANTISED = (np.uint8, np.int8, np.int16)  # pixels, activations and sound
_FEWEST_PIXEL_LEVELS = 100  # fewer are flags or classes


def tolerance(row: Row) -> float:
    return row.tolerance or TOLERANCES[row.precision]


def output_error(actual: NDArray[Any], reference: NDArray[Any], tolerance: float = TOLERANCES["fp32"]) -> float:
    """The worse of the per-sample norm-wise error and the worst value's error at the scale of its part.

    A different shape, dtype or pattern of non-finite values gives infinity. The tolerance says how coarse rounding is,
    and so how small a part can be judged.
    """
    if actual.shape != reference.shape or actual.dtype != reference.dtype:
        return math.inf
    if np.array_equal(actual, reference):
        return 0.0
    if _is_exact(reference):
        return 1.0
    differences, magnitudes = _differences(actual, reference)
    if (worst := float(differences.max())) == math.inf or not (peak := magnitudes.max()):
        return worst
    samples = reference.shape[0] if reference.ndim > 1 else 1
    with np.errstate(over="ignore"):
        gaps, norms = (np.linalg.norm(each.reshape(samples, -1) / peak, axis=1) for each in (differences, magnitudes))
        norm_wise = (gaps / np.maximum(norms, NORM_FLOOR * norms.mean())).max()
        scales = Scales(magnitudes, tolerance)
        return float(max(norm_wise, (differences / scales.of_values).max(), scales.small_values_error(differences)))


def wrong_shares(actual: NDArray[Any], reference: NDArray[Any], tolerance: float) -> list[float]:
    """The share of the values that are off by more than the tolerance, by more than twice it, four times, and so on.

    One bad value makes the error as large as all of them do. This tells the two apart.
    """
    if actual.shape != reference.shape or actual.dtype != reference.dtype:
        return [1.0] * ERROR_LEVELS
    if _is_exact(reference):
        # Indices that changed places, as tied ones may, are less wrong than those that don't belong at all.
        values, places = np.unique(np.stack([actual, reference]), return_inverse=True)
        got, wanted = (np.bincount(each, minlength=len(values)) for each in places.reshape(2, -1))
        foreign = float(np.maximum(got - wanted, 0).sum() / actual.size)
        return [float(np.mean(actual != reference))] * 2 + [foreign] * (ERROR_LEVELS - 2)
    differences, magnitudes = _differences(actual, reference)
    with np.errstate(over="ignore"):
        errors = differences / Scales(magnitudes, tolerance).of_values
    return [np.count_nonzero(errors > tolerance * 2**level) / errors.size for level in range(ERROR_LEVELS)]


def _is_exact(reference: NDArray[Any]) -> bool:
    """Indices and flags have no near miss: token 30001 isn't almost token 30000."""
    return reference.dtype.kind in "biu" and reference.dtype not in _QUANTISED


def _differences(actual: NDArray[Any], reference: NDArray[Any]) -> tuple[Floats, Floats]:
    """How far each value is off, and the reference's magnitudes. A NaN or an infinity is right or infinitely wrong."""
    got, expected = (np.atleast_1d(array).astype(np.float64) for array in (actual, reference))
    with np.errstate(over="ignore", invalid="ignore"):
        differences = np.abs(got - expected)
    if (odd := np.isnan(differences)).any():
        is_same = (got[odd] == expected[odd]) | (np.isnan(got[odd]) & np.isnan(expected[odd]))
        differences[odd] = np.where(is_same, 0, np.inf)
    magnitudes = np.where(np.isfinite(expected), np.abs(expected), 0)
    if (steps := _coarse_steps(reference.dtype, magnitudes)) is not None and (near := differences <= steps).any():
        # The least error moves a value at the edge by a whole step. How many moved tells how large the error was.
        differences[near] = steps[near] * np.mean(differences[near] / steps[near])
    return differences, magnitudes


def _coarse_steps(dtype: np.dtype, magnitudes: Floats) -> Floats | None:
    """The distance from each value to the next, in a type whose rounding is coarser than an fp32 row's tolerance."""
    if dtype == np.float16:
        return 2.0 ** (np.frexp(np.maximum(magnitudes, 2.0**-14))[1] - 11.0)
    return np.ones(magnitudes.shape) if dtype in _QUANTISED and magnitudes.max() >= _FEWEST_PIXEL_LEVELS else None
