"""From a row's diagnosis to the cause of its change, and the search for the pass that makes a row wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import Field

from bot.core.plan import ROLES, Items, Keyed, Record, Role
from bot.core.samples import Failure, OutputCheck, Profile, RowSamples, WrongNode
from bot.judge.accuracy import Accuracy, judge_accuracy, new_overwrites, worst_check
from bot.judge.time_causes import TimeCause, time_cause

WRONG: tuple[Accuracy, ...] = ("broken", "drifted")


@dataclass(frozen=True)
class PassBisection:
    next_trial: tuple[str, ...] = ()
    mended_by: tuple[str, ...] | None = None  # empty if no pass mends the row; None if that isn't known


def is_steadily_wrong(row: RowSamples, tolerance: float) -> bool:
    """A fault that comes and goes would seem to be mended by whatever was tried when it didn't come."""
    base, runs = worst_check(row.runs("base")), row.runs("head")
    return bool(runs) and all(
        judge_accuracy(base, run.check, tolerance) in WRONG and not (run.check.stale or new_overwrites(base, run.check))
        for run in runs
    )


def search_passes(row: RowSamples, tolerance: float) -> PassBisection:
    """All passes off, and then halves. The later half goes first, as an early pass often only feeds the culprit."""
    profile = row.inquiry.profiles.get("head") if row.inquiry else None
    if not row.inquiry or not profile or not profile.passes:
        return PassBisection()
    suspects = tuple(name for name in dict.fromkeys(profile.passes) if (profile.pass_counts or {}).get(name) != 0)
    checks = {tuple(trial.disabled): trial.check for trial in row.inquiry.trials}
    base = worst_check(row.runs("base"))
    fault = judge_accuracy(base, worst_check(row.runs("head")), tolerance)

    def mends(check: OutputCheck | None) -> bool:
        return judge_accuracy(base, check, tolerance) not in ("unchecked", "broken", fault)

    def first_to_mend(candidates: Sequence[tuple[str, ...]]) -> PassBisection:
        for candidate in candidates:
            if candidate not in checks:
                return PassBisection(next_trial=candidate)
            if mends(checks[candidate]):
                return PassBisection(mended_by=candidate)
        return PassBisection(mended_by=())

    found = first_to_mend([suspects] if suspects else [])
    if suspects in checks and checks[suspects] is None:  # the compiler doesn't work with so many passes off
        return first_to_mend([(name,) for name in reversed(suspects)])
    while found.mended_by and (middle := len(found.mended_by) // 2):
        narrower = first_to_mend([found.mended_by[middle:], found.mended_by[:middle]])
        if narrower.mended_by == ():
            break  # it takes passes from both halves
        found = narrower
    return found


class PassChange(Record):
    name: str
    base: int
    head: int


class Cause(Record):
    time: TimeCause | None = None
    passes: Items[PassChange] = Field(default_factory=list)  # those that fired a different number of times
    mended_by: Items[str] | None = None  # the passes to disable; empty if none helps, None if that isn't known
    wrong_node: WrongNode | None = None
    wrong_kernel: str | None = None  # the kind of the head's kernel that does most of that node's work
    hook_failures: Keyed[Role, Failure] = Field(default_factory=dict)


def find_cause(row: RowSamples, tolerance: float, seconds: Mapping[Role, float] | None) -> Cause | None:
    """`seconds` is each side's time for a call, if the race found a change."""
    if not (inquiry := row.inquiry):
        return None
    base, head = (inquiry.profiles.get(role, Profile()) for role in ROLES)
    time = None
    if seconds and base.kernels is not None and head.kernels is not None:
        time = time_cause(base.kernels, head.kernels, seconds)
    mended_by = search_passes(row, tolerance).mended_by if inquiry.trials or inquiry.traced else None
    node = inquiry.wrong_node
    covering = [kernel for kernel in head.kernels or [] if node and node.name in kernel.nodes]
    return Cause(
        time=time,
        passes=_pass_changes(base, head),
        mended_by=None if mended_by is None else list(mended_by),
        wrong_node=node,
        wrong_kernel=max(covering, key=lambda kernel: sum(kernel.seconds)).kind if covering else None,
        hook_failures={role: profile.failure for role, profile in inquiry.profiles.items() if profile.failure},
    )


def _pass_changes(base: Profile, head: Profile) -> list[PassChange]:
    """The largest relative change first: a pass that stopped firing is the likeliest cause of the others."""
    if base.pass_counts is None or head.pass_counts is None:
        return []
    changes = [
        PassChange(name=name, base=old, head=new)
        for name in base.pass_counts | head.pass_counts
        if (old := base.pass_counts.get(name, 0)) != (new := head.pass_counts.get(name, 0))
    ]
    return sorted(changes, key=lambda change: min(change.base, change.head) / max(change.base, change.head))
