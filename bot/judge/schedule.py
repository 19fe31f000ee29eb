"""What to measure next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bot.core.plan import ROLES, Plan
from bot.core.samples import MAX_LAUNCHES, RowSamples, Samples
from bot.judge.accuracy import judge_accuracy, worst_check
from bot.judge.causes import WRONG, is_steadily_wrong, search_passes
from bot.judge.costs import needs_another_reading, risen_costs
from bot.judge.speed import decide_row, first_look

_SECONDS_A_ROW = 35
_LEAST_SECONDS = 150
_DIAGNOSIS_SHARE = 0.25  # of the time budget, and on top of it
_LEAST_DIAGNOSIS_SECONDS = 60


@dataclass(frozen=True)
class LaunchStep:
    row: str
    recompile: bool = False
    long: bool = False  # only the total is in doubt


@dataclass(frozen=True)
class ProfileStep:
    row: str
    timed: bool  # or else it is enough to know the kernels and the passes


@dataclass(frozen=True)
class TrialStep:
    row: str
    disabled: tuple[str, ...]


@dataclass(frozen=True)
class TraceStep:
    row: str


NextStep = LaunchStep | ProfileStep | TrialStep | TraceStep


class Sampling(NamedTuple):
    """How far the measuring of one row has come."""

    is_open: bool  # another launch could tell us something
    launches: int  # in which both sides ran
    seconds: float
    last_seconds: float  # of its latest launch
    awaits_retry: bool = False

    def is_due(self, plan: Plan) -> bool:
        return self.is_open and (self.awaits_retry or self.launches < first_look(plan))


def next_launch(rows: Sequence[Sampling], plan: Plan) -> int | None:
    """Which row to launch. Every row gets enough launches for a first look, and undecided rows share the time left.

    Real races and the replays that give the published error rates both follow this.
    """
    waiting = [(at, row) for at, row in enumerate(rows) if row.is_open]
    for at, row in waiting:
        if row.is_due(plan):
            return at
    left = plan.seconds_per_shard - sum(row.seconds for row in rows)
    return min(((row.seconds, at) for at, row in waiting if row.last_seconds <= left), default=(0, None))[1]


class Schedule:
    """A race's samples so far, and what follows from them. A row is judged again only when it has changed."""

    def __init__(self, samples: Samples) -> None:
        self.samples, self._plan = samples, samples.plan
        self._sampling = {row.name: _sampling(row, self._plan) for row in samples.rows}
        self._diagnoses = {row.name: _diagnosis_step(row, self._plan) for row in samples.rows}

    def record(self, row: RowSamples) -> None:
        self.samples = self.samples.with_row(row)
        self._sampling[row.name] = _sampling(row, self._plan)
        self._diagnoses[row.name] = _diagnosis_step(row, self._plan)

    def is_open(self, row: str) -> bool:
        return self._sampling[row].is_open

    def is_finished(self, row: str) -> bool:
        return not self.is_open(row) and not self._diagnoses[row]

    def next_step(self) -> NextStep | None:
        """Launches come first, and the search for causes last."""
        plan, at = self._plan, next_launch(list(self._sampling.values()), self._plan)
        if at is None:
            return self._next_diagnosis()
        row = self.samples.rows[at]
        if self._sampling[row.name].awaits_retry:  # from empty caches if the failed launch was: that may be the cause
            return LaunchStep(row.name, recompile=len(row.launches) == 1 or row.launches[-1].recompiled)
        if self._sampling[row.name].is_due(plan):
            return LaunchStep(row.name, recompile=plan.goal == "verdict" and needs_another_reading(row))
        decision = decide_row(row, plan)
        return LaunchStep(row.name, long=decision.metric == "total" or decision.change == "unchanged")

    def _next_diagnosis(self) -> NextStep | None:
        """One that has begun is finished. While there is time another begins: wrong rows first, then the slowest."""
        plan, rows = self._plan, self.samples.rows
        waiting = [(row, step) for row in rows if (step := self._diagnoses[row.name])]
        if begun := [step for row, step in waiting if row.inquiry]:
            return begun[0]
        spent = sum(row.inquiry.seconds for row in rows if row.inquiry)
        if not waiting or spent > max(_LEAST_DIAGNOSIS_SECONDS, _DIAGNOSIS_SHARE * plan.seconds_per_shard):
            return None

        def urgency(row: RowSamples) -> tuple[bool, float]:
            estimate = decide_row(row, plan).estimate
            return not _is_wrong(row, plan), estimate.mean if estimate else 0

        return min(waiting, key=lambda pair: urgency(pair[0]))[1]


def default_seconds(rows: int, resolution: float) -> float:
    """Halving the resolution takes four times the launches."""
    return math.ceil(max(_LEAST_SECONDS, _SECONDS_A_ROW * rows) * max(1, (0.03 / resolution) ** 2))


def _sampling(row: RowSamples, plan: Plan) -> Sampling:
    awaits_retry = any(role not in launch.runs for role in row.flaky for launch in row.launches[-1:])
    if row.skipped or len(row.failures) == len(ROLES) or len(row.launches) >= MAX_LAUNCHES:
        is_open = False
    elif row.failures:
        is_open = awaits_retry or not row.launches  # one launch shows whether the other side works
    else:
        is_open = awaits_retry or not decide_row(row, plan).settled
    seconds, paired = [launch.seconds for launch in row.launches], sum(launch.paired for launch in row.launches)
    return Sampling(is_open, paired, sum(seconds), seconds[-1] if seconds else 0, awaits_retry)


def _diagnosis_step(row: RowSamples, plan: Plan) -> NextStep | None:
    if not plan.explain or row.failures or not row.launches:
        return None
    if not row.inquiry:
        timed = decide_row(row, plan).change in ("slower", "faster")
        wanted = timed or plan.profile or _is_wrong(row, plan) or "kernels" in risen_costs(row)
        return ProfileStep(row.name, timed) if wanted else None
    tolerance = plan.row(row.name).tolerance
    if not is_steadily_wrong(row, tolerance):
        return None
    search = search_passes(row, tolerance)
    if search.next_trial:
        return TrialStep(row.name, search.next_trial)
    return None if search.mended_by or row.inquiry.traced else TraceStep(row.name)


def _is_wrong(row: RowSamples, plan: Plan) -> bool:
    base, head = (worst_check(row.runs(role)) for role in ROLES)
    return judge_accuracy(base, head, plan.row(row.name).tolerance) in WRONG
