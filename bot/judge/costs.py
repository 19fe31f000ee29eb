"""Cold compile time, peak memory and kernel count. Their limits are wide, and a rise must show in every reading."""

import statistics
from dataclasses import dataclass
from typing import Literal

from bot.plan import Record, Role
from bot.samples import Launch, RowSamples

Cost = Literal["compile_seconds", "peak_bytes", "kernels"]
FAILING_COSTS: tuple[Cost, ...] = ("compile_seconds", "peak_bytes")


@dataclass(frozen=True)
class _Limit:
    """A rise counts when it passes both the ratio and the amount."""

    ratio: float
    amount: float
    readings: int  # the noisier the cost, the more; they are taken only while all of them show the rise

    def is_passed(self, old: float | None, new: float | None) -> bool:
        return old is not None and new is not None and new > max(old * self.ratio, old + self.amount)


_LIMITS: dict[Cost, _Limit] = {
    "compile_seconds": _Limit(1.5, 2, readings=4),
    "peak_bytes": _Limit(1.2, 64 * 2**20, readings=4),
    "kernels": _Limit(1.1, 2, readings=1),
}


class Costs(Record):
    compile_seconds: float
    peak_bytes: int
    kernels: int | None


def costs_of(row: RowSamples, role: Role) -> Costs | None:
    runs = [launch.runs[role] for launch in _cold(row) if role in launch.runs]
    if not runs:
        return None
    return Costs(
        compile_seconds=statistics.median(run.compile_seconds for run in runs),
        peak_bytes=statistics.median_low(run.peak_bytes for run in runs),
        kernels=runs[0].kernels,
    )


def risen_costs(row: RowSamples) -> list[Cost]:
    return [cost for cost, limit in _LIMITS.items() if _rises(row, cost) >= limit.readings]


def needs_another_reading(row: RowSamples) -> bool:
    return any(0 < _rises(row, cost) < limit.readings for cost, limit in _LIMITS.items())


def _cold(row: RowSamples) -> list[Launch]:
    return [launch for index, launch in enumerate(row.launches) if index == 0 or launch.recompiled]


def _rises(row: RowSamples, cost: Cost) -> int:
    """How many readings there are, if every one is past the limit."""
    passed = [
        _LIMITS[cost].is_passed(getattr(launch.runs["base"], cost), getattr(launch.runs["head"], cost))
        for launch in _cold(row)
        if launch.paired
    ]
    return len(passed) if all(passed) else 0
