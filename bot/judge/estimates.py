"""From raw times to estimates. A value is log(base time / head time), so a slower head is negative."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from bot.core.samples import Launch


@dataclass(frozen=True)
class Estimate:
    mean: float
    standard_error: float
    degrees: float  # of freedom

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        """From two or more independent values."""
        count = len(values)
        mean = sum(values) / count
        variance = sum((value - mean) ** 2 for value in values) / (count - 1)
        return cls(mean, math.sqrt(variance / count), count - 1)

    def margin(self, error_rate: float = 0.05) -> float:
        """Half the width of the two-sided Student's t interval that misses the truth this often."""
        return -float(stdtrit(self.degrees, error_rate / 2)) * self.standard_error

    @property
    def change(self) -> float:
        return math.expm1(self.mean)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the change."""
        return math.expm1(self.mean - self.margin()), math.expm1(min(self.mean + self.margin(), 50))


def average(estimates: Sequence[Estimate]) -> Estimate:
    """Of independent estimates, with Welch's degrees of freedom."""
    variance = sum(estimate.standard_error**2 for estimate in estimates)
    spread = sum(estimate.standard_error**4 / estimate.degrees for estimate in estimates)
    mean = sum(estimate.mean for estimate in estimates) / len(estimates)
    return Estimate(mean, math.sqrt(variance) / len(estimates), variance**2 / spread if spread else 1)


def typical_seconds(turns: Sequence[Sequence[int]]) -> float:
    return math.exp(middle_mean(_log_fastest(turns))) / 1e9


def mean_seconds(turns: Sequence[Sequence[int]]) -> float:
    return sum(map(sum, turns)) / sum(map(len, turns)) / 1e9


def typical_ratio(launch: Launch) -> float:
    """Shrugs off a neighbour's bursts, and so also a head that stalls now and then."""
    return middle_mean(_log_fastest(launch.runs["base"].turns) - _log_fastest(launch.runs["head"].turns))


def total_ratio(launch: Launch) -> float:
    """Counts every call: noisier, but it sees stalls."""
    return math.log(mean_seconds(launch.runs["base"].turns) / mean_seconds(launch.runs["head"].turns))


def _log_fastest(turns: Sequence[Sequence[int]]) -> np.ndarray:
    # Taking the fastest drops a turn's first call, which runs on the other side's caches.
    return np.log([min(turn) for turn in turns])


def middle_mean(values: np.ndarray) -> float:
    quarter = len(values) // 4
    return float(np.sort(values)[quarter : len(values) - quarter].mean())
