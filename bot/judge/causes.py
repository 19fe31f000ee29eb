"""From a row's inquiry to the cause of its change."""

from collections.abc import Mapping

from pydantic import Field

from bot.core.plan import ROLES, Items, Keyed, Record, Role
from bot.core.samples import Failure, Profile, RowSamples, WrongNode
from bot.judge.pass_bisection import search_passes
from bot.judge.time_causes import TimeCause, time_cause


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
