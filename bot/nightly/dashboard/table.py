"""The history as a pandas table: a line for each row of each run, in the order of the commits.

A row's level is its speed relative to its first run: its confirmed steps, times its drift from the anchor. The change
that a night finds for an unchanged row is noise, and a year of those must not be multiplied up. Drift is measured
afresh against one commit each night, so its errors don't add.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import median
from typing import IO

import pandas as pd

from bot.nightly.records import Point, Run

_WINDOW = 7  # nights
_PLAIN = ("speed", "change", "stepped", "rate", "rate_low", "rate_high", "accuracy", "error", "compile_seconds")
_SETUP = ("cpu", "threads", "batch", "model_digest")
_OF_POINT = (*_PLAIN, "peak_bytes", *_SETUP, "base")
_COLUMNS = ("run", "commit", "time", "title", "author", "row", *_OF_POINT, "drift", "peer_ratio")
_NUMBERS = ("change", "rate", "rate_low", "rate_high", "error", "compile_seconds", "peak_bytes", "drift", "peer_ratio")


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


def history_table(runs: Iterable[Run]) -> pd.DataFrame:
    """`level` is the speed relative to the row's first run, from paired races alone, so no CPU or model moves it."""
    levels = Levels()
    table = pd.DataFrame([line for run in runs for line in _lines(run, levels)], columns=[*_COLUMNS, "reading"])
    table = table.astype(dict.fromkeys(_NUMBERS, float) | {"threads": "Int64", "batch": "Int64"})
    table["time"] = pd.to_datetime(table["time"], utc=True)
    table = table.sort_values("time", kind="stable", ignore_index=True)
    table["stepped"] = table["stepped"].eq(True)
    table["level"] = pd.Series(_levels(table, table.pop("reading").tolist(), levels), dtype=float)
    measured = table[table["rate"].notna()]
    before = measured.groupby("row")[list(_SETUP)].shift()
    differs = measured[list(_SETUP)].ne(before).fillna(False).any(axis=1) & before["cpu"].notna()
    table["new_setup"] = differs.reindex(table.index, fill_value=False).astype(bool)
    return table


def write_csv(table: pd.DataFrame, file: IO[str]) -> None:
    # A spreadsheet would run text that opens like a formula.
    texts = {
        column: table[column].astype("str").str.replace(r"^(?=[=+\-@\t\r])", "'", regex=True)
        for column in ("title", "author", "cpu")
    }
    table.assign(**texts).to_csv(file, index=False)


def _lines(run: Run, levels: Levels) -> Iterator[tuple[object, ...]]:
    commit = run.commit
    shared = run.id, commit.sha, commit.time, commit.title, commit.author
    for point, reading in zip(run.points, levels.add(run), strict=True):
        yield *shared, point.name, *(getattr(point, field) for field in _OF_POINT), *_derived(point), reading
    for row in run.gaps:
        yield *shared, row, "gap", *[None] * (len(_OF_POINT) + 2)


def _derived(point: Point) -> tuple[float | None, float | None]:
    return point.drift.change if point.drift else None, min(point.peers.values(), default=None)


def _levels(table: pd.DataFrame, readings: list[Reading], levels: Levels) -> list[float]:
    commits, measured = table["commit"].tolist(), defaultdict[str, list[int]](list)
    for index, (row, rate) in enumerate(zip(table["row"].tolist(), table["rate"].tolist(), strict=True)):
        if not math.isnan(rate):
            measured[row].append(index)
    found: dict[int, float] = {}
    for row, indices in measured.items():
        found.update(zip(indices, levels.of(row, [(commits[at], readings[at]) for at in indices]), strict=True))
    return [found.get(index, math.nan) for index in range(len(table))]
