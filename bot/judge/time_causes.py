"""Which kernels took the time of a row that changed speed."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from bot.core.plan import ROLES, Items, Keyed, Record, Role
from bot.core.samples import Kernel
from bot.judge.estimates import Estimate

_CHANCE = 0.1  # that the profile's noise passes for a change
_SMALLEST_SHARE = 0.1  # of the row's change, for a family of kernels
_MOST_PLACES = 5


class KernelGroup(Record):
    """Kernels that do the same part of the model on the two sides: one place, or every place of a family."""

    name: str  # of its costliest kernel
    kinds: Keyed[Role, Items[str]]
    kernels: Keyed[Role, int]
    seconds: Keyed[Role, float]

    @property
    def added_seconds(self) -> float:
        return self.seconds["head"] - self.seconds["base"]


class TimeCause(Record):
    """Seconds are for one call, and negative for a faster head."""

    added_seconds: float
    unexplained_seconds: float  # outside the kernels, or lost in the profile's noise
    families: Items[
        KernelGroup
    ]  # a family is every place with the same kinds of kernel; those that changed, most first
    places: Items[KernelGroup]  # within those, the few that changed most


@dataclass
class _Group:
    kernels: dict[Role, list[Kernel]] = field(default_factory=lambda: {role: [] for role in ROLES})

    def kinds(self, role: Role) -> tuple[str, ...]:
        return tuple(sorted({kernel.kind for kernel in self.kernels[role]}))

    def by_kind(self) -> list["_Group"]:
        """Where a node is, say, a copy and a conv on both sides, each can be compared with its like."""
        if self.kinds("base") != self.kinds("head"):
            return [self]
        return [
            _Group({role: [kernel for kernel in self.kernels[role] if kernel.kind == kind] for role in ROLES})
            for kind in self.kinds("base")
        ]

    def seconds(self, role: Role, launches: int) -> np.ndarray:
        return sum((np.array(kernel.seconds[:launches]) for kernel in self.kernels[role]), np.zeros(launches))

    def change(self, launches: int) -> float:
        """Zero unless it stands out from the noise between launches."""
        estimate = Estimate.of((self.seconds("head", launches) - self.seconds("base", launches)).tolist())
        return estimate.mean if abs(estimate.mean) > estimate.margin(_CHANCE) else 0.0

    def place(self, launches: int) -> KernelGroup:
        return KernelGroup(
            name=max(self.kernels["head"] or self.kernels["base"], key=lambda kernel: sum(kernel.seconds)).name,
            kinds={role: list(self.kinds(role)) for role in ROLES},
            kernels={role: len(self.kernels[role]) for role in ROLES},
            seconds={role: float(self.seconds(role, launches).mean()) for role in ROLES},
        )


def time_cause(base: Sequence[Kernel], head: Sequence[Kernel], seconds: Mapping[Role, float]) -> TimeCause | None:
    """`seconds` is each side's time for a call, as the race found it."""
    added_seconds = seconds["head"] - seconds["base"]
    launches = min((len(kernel.seconds) for kernel in (*base, *head)), default=0)
    if launches < 2:
        return None
    # Kernels can't take longer than their call. If they seem to, the machine was slower during the profile.
    profiled = sum(sum(kernel.seconds[:launches]) for kernel in (*base, *head)) / launches
    scale = min(1, sum(seconds.values()) / profiled) if profiled else 1
    base, head = (
        [kernel.model_copy(update={"seconds": [scale * each for each in kernel.seconds]}) for kernel in kernels]
        for kernels in (base, head)
    )
    families: dict[Hashable, list[_Group]] = defaultdict(list)
    for group in _match({"base": base, "head": head}):
        families[group.kinds("base"), group.kinds("head")].append(group)

    def stands_out(group: _Group) -> bool:
        return abs(group.change(launches)) > _SMALLEST_SHARE * abs(added_seconds)

    moved: list[list[_Group]] = []
    for groups in families.values():
        # One slow kernel among a hundred would drown in the noise of the others.
        if part := groups if stands_out(_joined(groups)) else list(filter(stands_out, groups)):
            moved.append(part)

    def most_first(places: list[KernelGroup]) -> list[KernelGroup]:
        return sorted(places, key=lambda place: -place.added_seconds * added_seconds)

    wholes = most_first([_joined(groups).place(launches) for groups in moved])
    places = [group.place(launches) for part in moved for group in part if group.change(launches) * added_seconds > 0]
    return TimeCause(
        added_seconds=added_seconds,
        unexplained_seconds=added_seconds - sum(whole.added_seconds for whole in wholes),
        families=wholes,
        places=most_first(places)[:_MOST_PLACES],
    )


def _joined(groups: Sequence[_Group]) -> _Group:
    return _Group({role: [kernel for group in groups for kernel in group.kernels[role]] for role in ROLES})


def _match(sides: dict[Role, Sequence[Kernel]]) -> list[_Group]:
    """Kernels that share an ONNX node belong together, so a lost fusion is one group: one kernel against several."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and most reports have no cause to find

    def keys(kernel: Kernel) -> Sequence[Hashable]:
        # A layout copy may cover no node, and a generated name may shift from build to build.
        return kernel.nodes or [("kind", kernel.kind)]

    kernel_keys = [keys(kernel) for kernels in sides.values() for kernel in kernels]
    joined = DisjointSet(chain(*kernel_keys))
    for first, *others in kernel_keys:
        for key in others:
            joined.merge(first, key)
    groups: dict[Hashable, _Group] = defaultdict(_Group)
    for role, kernels in sides.items():
        for kernel in kernels:
            groups[joined[keys(kernel)[0]]].kernels[role].append(kernel)
    return [part for group in groups.values() for part in group.by_kind()]
