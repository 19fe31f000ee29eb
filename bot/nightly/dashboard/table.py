"""The history as a pandas table: a line for each row of each run, in the order of the commits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO

import pandas as pd

from bot.nightly.dashboard.levels import Levels, Reading
from bot.nightly.records import Point, Run

_PLAIN = ("speed", "change", "stepped", "rate", "rate_low", "rate_high", "accuracy", "error", "compile_seconds")
_SETUP = ("cpu", "threads", "batch", "model_digest")
_OF_POINT = (*_PLAIN, "peak_bytes", *_SETUP, "base")
_COLUMNS = ("run", "commit", "time", "title", "author", "row", *_OF_POINT, "drift", "peer_ratio")
_NUMBERS = ("change", "rate", "rate_low", "rate_high", "error", "compile_seconds", "peak_bytes", "drift", "peer_ratio")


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
