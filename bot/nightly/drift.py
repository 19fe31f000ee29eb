"""Slow drift since the anchor.

A step is taken out by racing up to it and onwards from it. Subtracting its size would not do, as that differs from
one CPU or model to the next.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from bot.judge.results import RowResult
from bot.nightly.racer import RACE_ERRORS, Racer
from bot.nightly.records import Drift, Point

_FINE = 1 / 3  # of the resolution: how closely a ratio is measured if something hangs on it
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Drifts:
    rows: dict[str, Drift]  # what the next night starts from
    sunk: list[str]  # newly past the resolution
    recovered: list[str]
    unclear: list[str]  # past the resolution, but within the error
    unknown: dict[str, str]  # why a row's drift could not be measured


def race_drift(
    racer: Racer, head: str, points: Sequence[Point], drifting: Collection[str], untried: Collection[str]
) -> Drifts:
    """`drifting` are the rows that have been reported, and `untried` those that their reference has never run."""
    limit = math.log1p(racer.resolution)
    points = [point for point in points if point.settled and point.rate]
    drifts = {point.name: point.drift for point in points if point.drift}
    stepped = {point.name: point.base for point in points if point.stepped and point.name in drifts}
    steady = {name: head for name in drifts if name not in stepped}

    def is_news(name: str, total: float) -> bool:
        return total > -limit / 2 if name in drifting else total < -limit

    rough, unknown = _extend(racer, drifts, steady, racer.resolution, untried)
    doubted = {name: head for name, drift in rough.items() if is_news(name, drift.carried) or drift.carried > limit}
    fine, failed = _extend(racer, drifts, stepped | doubted, racer.resolution * _FINE, set(untried) - rough.keys())
    found = Drifts({}, [], [], [], unknown | failed)
    for name, old in drifts.items():
        new = fine.get(name) or rough.get(name)
        if name in found.unknown:  # a step must still be behind the reference, or it would be reported again as drift
            found.rows[name] = old.model_copy(update={"reference": head}) if name in stepped else old
            continue
        if new is None:  # the reference is older than the row's model
            found.rows[name] = old.model_copy(update={"reference": head, "change": math.expm1(old.carried)})
            continue
        if name in doubted and is_news(name, new.carried):
            is_shown = new.carried < -_STANDARD_ERRORS * math.sqrt(new.variance)
            (found.recovered if name in drifting else found.sunk if is_shown else found.unclear).append(name)
        if new.carried > limit:  # a gain must not hide a later loss
            old = Drift(anchor=old.anchor, reference=head)
        elif name in stepped:
            old = new.model_copy(update={"reference": head})
        found.rows[name] = old.model_copy(update={"change": math.expm1(new.carried)})
    return found


def _extend(
    racer: Racer, drifts: Mapping[str, Drift], ends: Mapping[str, str], resolution: float, untried: Collection[str]
) -> tuple[dict[str, Drift], dict[str, str]]:
    """Each row's drift, carried on to the commit in `ends`; and for each row whose race failed, the cause."""
    groups, extended, unknown = defaultdict(list), dict[str, Drift](), dict[str, str]()
    for name, end in ends.items():
        groups[drifts[name].reference, end].append(name)
    for (reference, end), names in groups.items():
        if reference == end:
            extended |= {name: drifts[name] for name in names}
            continue
        try:
            rows = racer.race(reference, end, names, resolution, goal="ratio").rows
        except RACE_ERRORS as error:
            unknown |= dict.fromkeys(names, str(error))
            continue
        for row in rows:
            failure = row.base.failure
            if carried := _carry(drifts[row.name], row):
                extended[row.name] = carried
            elif not failure:
                unknown[row.name] = f"the race against {reference[:7]} gave no result"
            elif failure.stage == "build" or row.name not in untried:
                unknown[row.name] = f"{reference[:7]} failed to {failure.stage}: {failure.message}"
    return extended, unknown


def _carry(drift: Drift, row: RowResult) -> Drift | None:
    if row.change is None or row.interval is None:
        return None
    # Reading a t interval as a normal one errs on the wide side.
    error = (math.log1p(row.interval[1]) - math.log1p(row.change)) / 2
    return drift.model_copy(
        update={"carried": drift.carried + math.log1p(row.change), "variance": drift.variance + error**2}
    )
