"""What to measure next."""

import math
from dataclasses import dataclass

from bot.core.plan import ROLES, Plan
from bot.core.samples import MAX_LAUNCHES, RowSamples, Samples
from bot.judge.accuracy import judge_accuracy, worst_check
from bot.judge.costs import needs_another_reading, risen_costs
from bot.judge.pass_bisection import WRONG, is_steadily_wrong, search_passes
from bot.judge.speed import decide_row, first_look

_SECONDS_A_ROW = 35
_LEAST_SECONDS = 150
_INQUIRY_SHARE = 0.25  # of the time budget, and on top of it
_LEAST_INQUIRY_SECONDS = 60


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


Step = LaunchStep | ProfileStep | TrialStep | TraceStep


def next_step(samples: Samples) -> Step | None:
    """Every row gets enough launches for a first look. Undecided rows share the time that is left. Causes come last."""
    plan, rows = samples.plan, open_rows(samples)
    for row in rows:
        if _awaits_retry(row):  # from empty caches if the failed launch was, as that may be when it fails
            return LaunchStep(row.name, recompile=len(row.launches) == 1 or row.launches[-1].recompiled)
        if sum(launch.paired for launch in row.launches) < first_look(plan):
            return LaunchStep(row.name, recompile=plan.goal == "verdict" and needs_another_reading(row))
    left = plan.seconds_per_shard - sum(map(_spent, samples.rows))
    if affordable := [row for row in rows if row.launches[-1].seconds <= left]:
        row = min(affordable, key=_spent)
        decision = decide_row(row, plan)
        return LaunchStep(row.name, long=decision.metric == "total" or decision.change == "unchanged")
    return _next_inquiry(samples)


def open_rows(samples: Samples) -> list[RowSamples]:
    """Those about which another launch could tell us something."""
    return [row for row in samples.rows if _is_open(row, samples.plan)]


def is_finished(row: RowSamples, plan: Plan) -> bool:
    return not _is_open(row, plan) and not _inquiry_step(row, plan)


def default_seconds(rows: int, resolution: float) -> float:
    """Halving the resolution takes four times the launches."""
    return math.ceil(max(_LEAST_SECONDS, _SECONDS_A_ROW * rows) * max(1, (0.03 / resolution) ** 2))


def _is_open(row: RowSamples, plan: Plan) -> bool:
    if row.skipped or len(row.failures) == len(ROLES) or len(row.launches) >= MAX_LAUNCHES:
        return False
    if _awaits_retry(row):
        return True
    if row.failures:
        return not row.launches  # one launch shows whether the other side works
    return not decide_row(row, plan).settled


def _awaits_retry(row: RowSamples) -> bool:
    return any(role not in launch.runs for role in row.flaky for launch in row.launches[-1:])


def _spent(row: RowSamples) -> float:
    return sum(launch.seconds for launch in row.launches)


def _next_inquiry(samples: Samples) -> Step | None:
    """An inquiry that has begun is finished. While there is time another begins: wrong rows, then the slowest."""
    plan = samples.plan
    waiting = [(row, step) for row in samples.rows if (step := _inquiry_step(row, plan))]
    if begun := [step for row, step in waiting if row.inquiry]:
        return begun[0]
    spent = sum(row.inquiry.seconds for row in samples.rows if row.inquiry)
    if not waiting or spent > max(_LEAST_INQUIRY_SECONDS, _INQUIRY_SHARE * plan.seconds_per_shard):
        return None

    def urgency(row: RowSamples) -> tuple[bool, float]:
        estimate = decide_row(row, plan).estimate
        return not _is_wrong(row, plan), estimate.mean if estimate else 0

    return min(waiting, key=lambda pair: urgency(pair[0]))[1]


def _inquiry_step(row: RowSamples, plan: Plan) -> Step | None:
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
