"""What a side costs besides its time. The limits are wide, and a rise must show in every reading."""

import statistics
from dataclasses import dataclass
from typing import Literal, get_args

from bot.core.plan import Record, Role
from bot.core.samples import Launch, RowSamples

Cost = Literal[
    "compile_seconds", "peak_bytes", "running_bytes", "leaked_bytes", "leaked_handles", "busy_children", "kernels"
]
FAILING_COSTS: tuple[Cost, ...] = tuple(cost for cost in get_args(Cost) if cost != "kernels")


@dataclass(frozen=True)
class _Limit:
    """A rise counts when it passes both the ratio and the amount."""

    ratio: float
    amount: float
    readings: int  # the noisier the cost, the more; they are taken only while all of them show the rise
    is_cold: bool = True  # only a launch from empty compile caches gives a reading

    def is_passed(self, old: float | None, new: float | None) -> bool:
        return old is not None and new is not None and new > max(old * self.ratio, old + self.amount)


_LIMITS: dict[Cost, _Limit] = {
    "compile_seconds": _Limit(1.5, 2, readings=4),
    "peak_bytes": _Limit(1.2, 64 * 2**20, readings=4),
    "running_bytes": _Limit(1.2, 64 * 2**20, readings=4, is_cold=False),
    "leaked_bytes": _Limit(1.5, 0, readings=4, is_cold=False),
    "leaked_handles": _Limit(1.5, 0, readings=4, is_cold=False),
    "busy_children": _Limit(1, 0, readings=4, is_cold=False),
    "kernels": _Limit(1.1, 2, readings=1),
}


class Costs(Record):
    compile_seconds: float
    peak_bytes: int
    kernels: int | None
    running_bytes: int | None = None
    leaked_bytes: float | None = None
    leaked_handles: float | None = None
    busy_children: int | None = None


def costs_of(row: RowSamples, role: Role) -> Costs | None:
    def middle(cost: Cost) -> float | None:
        runs = (launch.runs[role] for launch in _launches(row, cost) if role in launch.runs)
        values: list[float] = [value for run in runs if (value := getattr(run, cost)) is not None]
        return statistics.median_low(values) if values else None

    middles = {cost: middle(cost) for cost in _LIMITS}
    return None if middles["peak_bytes"] is None else Costs.model_validate(middles)


def has_risen(cost: Cost, old: float, new: float) -> bool:
    return _LIMITS[cost].is_passed(old, new)


def risen_costs(row: RowSamples) -> list[Cost]:
    """Running memory is left out beside the peak, which would only say the same."""
    risen = [cost for cost, limit in _LIMITS.items() if _rises(row, cost) >= limit.readings]
    return [cost for cost in risen if cost != "running_bytes" or "peak_bytes" not in risen]


def needs_another_reading(row: RowSamples) -> bool:
    """From empty compile caches."""
    return any(0 < _rises(row, cost) < limit.readings for cost, limit in _LIMITS.items() if limit.is_cold)


def _launches(row: RowSamples, cost: Cost) -> list[Launch]:
    cold = [launch for index, launch in enumerate(row.launches) if index == 0 or launch.recompiled]
    return cold if _LIMITS[cost].is_cold else row.launches


def _rises(row: RowSamples, cost: Cost) -> int:
    """How many readings there are, if every one is past the limit."""
    limit, launches = _LIMITS[cost], [launch for launch in _launches(row, cost) if launch.paired]
    passed = [
        limit.is_passed(getattr(launch.runs["base"], cost), getattr(launch.runs["head"], cost))
        for launch in (launches if limit.is_cold else launches[: limit.readings])
    ]
    return len(passed) if all(passed) else 0
