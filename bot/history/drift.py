"""Slow drift since the anchor.

A step is taken out by racing up to it and onwards from it. Subtracting its size would not do, as that differs from
one CPU or model to the next.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from bot.errors import RunError
from bot.history.racer import Racer
from bot.history.records import Drift, Point
from bot.judge.results import RowResult

_FINE = 1 / 3  # of the resolution: how closely a ratio is measured if something hangs on it
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Drifts:
    rows: dict[str, Drift]  # what the next night starts from
    sunk: list[str]  # newly past the resolution
    recovered: list[str]


def race_drift(racer: Racer, head: str, points: Sequence[Point], drifting: Collection[str]) -> Drifts:
    """`drifting` are the rows that have been reported."""
    limit = math.log1p(racer.resolution)
    points = [point for point in points if point.settled and point.rate]
    drifts = {point.name: point.drift for point in points if point.drift}
    stepped = {point.name: point.base for point in points if point.stepped and point.name in drifts}
    steady = {name: head for name in drifts if name not in stepped}

    def is_news(name: str, total: float) -> bool:
        return total > -limit / 2 if name in drifting else total < -limit

    rough = _extend(racer, drifts, steady, racer.resolution)
    doubted = {name: head for name, drift in rough.items() if is_news(name, drift.carried)}
    fine = _extend(racer, drifts, stepped | doubted, racer.resolution * _FINE)
    rows, sunk, recovered = {}, [], []
    for name, old in drifts.items():
        new = fine.get(name) or rough.get(name)
        if new is None:  # the reference can't run this row
            rows[name] = old.model_copy(update={"reference": head, "change": math.expm1(old.carried)})
            continue
        if name in doubted and is_news(name, new.carried):
            if name in drifting:
                recovered.append(name)
            elif new.carried < -_STANDARD_ERRORS * math.sqrt(new.variance):
                sunk.append(name)
        if new.carried > limit:  # a gain must not hide a later loss
            old = Drift(anchor=old.anchor, reference=head)
        elif name in stepped:
            old = new.model_copy(update={"reference": head})
        rows[name] = old.model_copy(update={"change": math.expm1(new.carried)})
    return Drifts(rows, sunk, recovered)


def _extend(racer: Racer, drifts: Mapping[str, Drift], ends: Mapping[str, str], resolution: float) -> dict[str, Drift]:
    """Each row's drift, carried on to the commit in `ends`."""
    groups, extended = defaultdict(list), dict[str, Drift]()
    for name, end in ends.items():
        groups[drifts[name].reference, end].append(name)
    for (reference, end), names in groups.items():
        if reference == end:
            extended |= {name: drifts[name] for name in names}
            continue
        for row in racer.race(reference, end, names, resolution, goal="ratio").rows:
            if row.base.failure and row.base.failure.stage == "build":
                raise RunError(f"drift is unknown, as {reference[:7]} no longer builds; set a later anchor")
            if carried := _carry(drifts[row.name], row):
                extended[row.name] = carried
            elif row.speed != "new":
                raise RunError(f"drift is unknown, as {row.name} failed in the race against {reference[:7]}")
    return extended


def _carry(drift: Drift, row: RowResult) -> Drift | None:
    if row.change is None or row.interval is None:
        return None
    # Reading a t interval as a normal one errs on the wide side.
    error = (math.log1p(row.interval[1]) - math.log1p(row.change)) / 2
    return drift.model_copy(
        update={"carried": drift.carried + math.log1p(row.change), "variance": drift.variance + error**2}
    )
