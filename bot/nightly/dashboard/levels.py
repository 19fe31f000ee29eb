"""A row's speed relative to its first run: its confirmed steps, times its drift from the anchor.

The change that a night finds for an unchanged row is noise, and a year of those must not be multiplied up. Drift is
measured afresh against one commit each night, so its errors don't add.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import median

from bot.nightly.records import Point, Run

_WINDOW = 7  # nights


@dataclass
class _Series:
    """Readings of drift, as log ratios, from one starting point."""

    readings: list[float] = field(default_factory=list)
    starts_at_zero: bool = True  # or else it is from another anchor, and only its rise and fall count


@dataclass(frozen=True)
class Reading:
    """What one point adds to the level of its row."""

    base: str
    step: float  # a log ratio
    position: int  # of the row's latest reading of drift; -1 if it has none


class Levels:
    """Takes the runs in the order in which they were recorded, and then the points in the order of their commits."""

    def __init__(self) -> None:
        self._series = defaultdict[str, list[_Series]](lambda: [_Series()])
        self._anchors: dict[str, str] = {}

    def add(self, run: Run) -> list[Reading]:
        """One for each of its points."""
        readings = [self._add_point(point, run.commit.sha) for point in run.points]
        for name in (name for names in run.accepted.values() for name in names if name.startswith("drift:")):
            self._series[name.removeprefix("drift:")].append(_Series([0.0]))
        return readings

    def of(self, row: str, points: Sequence[tuple[str, Reading]]) -> list[float]:
        """Each point comes with its commit."""
        drifts = self._smoothed(row)
        steps_at, steps, drift, levels = dict[str, float](), 0.0, 0.0, []
        for commit, reading in points:
            steps = steps_at[commit] = steps_at.get(reading.base, steps) + reading.step
            drift = drifts[reading.position] if reading.position >= 0 else drift
            levels.append(math.exp(steps + drift))
        return levels

    def _add_point(self, point: Point, commit: str) -> Reading:
        step = math.log1p(point.change) if point.stepped and point.change is not None else 0.0
        drift, series = point.drift, self._series[point.name]
        if not (drift and drift.change is not None and point.settled and point.rate):
            return Reading(point.base, step, -1)
        if self._anchors.get(point.name, drift.anchor) != drift.anchor:
            series.append(_Series(starts_at_zero=False))
        self._anchors[point.name] = drift.anchor
        series[-1].readings.append(math.log1p(drift.change))
        reading = Reading(point.base, step, sum(len(each.readings) for each in series) - 1)
        if drift.reference == commit and not drift.carried:  # it starts again from here
            series.append(_Series([0.0]))
        return reading

    def _smoothed(self, row: str) -> list[float]:
        """Each series goes on from where the one before it ended."""
        drifts: list[float] = []
        for series in self._series[row]:
            values, offset = series.readings, drifts[-1] if drifts else 0.0
            smoothed = [_smooth(values, at) for at in range(len(values))]
            if values and not series.starts_at_zero:
                smoothed[0] = _on_trend(values[:_WINDOW], 0)
                offset -= smoothed[0]
            drifts += [offset + value for value in smoothed]
        return drifts


def _smooth(values: Sequence[float], at: int) -> float:
    """A running median. At the end, where that would lag behind a slope, the trend."""
    reach = min(at, _WINDOW // 2)
    if at + reach < len(values):
        return median(values[at - reach : at + reach + 1])
    last = values[-_WINDOW:]
    return _on_trend(last, at - len(values) + len(last))


def _on_trend(values: Sequence[float], at: int) -> float:
    """Theil-Sen's line, which one wild reading doesn't tilt, kept within the readings."""
    slope = median([(y - x) / (j - i) for (i, x), (j, y) in combinations(enumerate(values), 2)] or [0.0])
    on_line = median(value + slope * (at - index) for index, value in enumerate(values))
    return median([min(values), on_line, max(values)])
