"""What the site's charts and tables show, worked out from the history's table."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

_SPARK_RUNS = 60
_SPARK_WIDTH, _SPARK_HEIGHT = 120, 24
_LEAST_SPARK_SPAN = 0.1  # of the level, so that noise looks flat
_MODEL_COLUMNS = ("rate", "rate_low", "rate_high", "level", "change", "drift", "error", "compile_seconds", "peak_bytes")

Columns = dict[str, list[Any]]  # becomes JSON, for the page's script
Line = dict[Hashable, Any]  # of the table


@dataclass(frozen=True)
class RowView:
    name: str
    last: Line  # its latest line, which may be a gap
    measured: Line  # its latest line with a rate, if it has one
    sparkline: str  # an SVG path
    events: list[Line]  # steps, failures and changes of set-up, newest first
    columns: Columns


def overview(table: pd.DataFrame) -> Columns:
    """The geometric means of each run. A row that is missing, new or dropped doesn't move that of the levels."""
    runs = table.drop_duplicates("run").set_index("run")
    logs = table.assign(level=np.log(table["level"]), peer_ratio=np.log(table["peer_ratio"]))
    levels = logs.pivot_table(index="run", columns="row", values="level").reindex(runs.index)
    filled = levels.ffill()
    moves = filled.diff().where(levels.bfill().notna()).mean(axis=1).fillna(0)
    means = pd.DataFrame({"level": moves.cumsum().where(levels.notna().any(axis=1))})
    means["peer_ratio"] = logs.groupby("run")["peer_ratio"].mean()
    return _labels(runs.reset_index()) | {
        "level": _numbers(np.exp(means["level"].to_numpy(float))),
        "peer_ratio": _numbers(np.exp(means["peer_ratio"].to_numpy(float))),
        "stepped": table.groupby("run")["stepped"].any().reindex(runs.index).tolist(),
    }


def row_view(name: str, lines: pd.DataFrame) -> RowView:
    measured = lines[lines["rate"].notna()]
    broke = lines["accuracy"].isin(["broken", "fixed"]) | lines["speed"].eq("failed")
    events = lines[lines["stepped"] | lines["new_setup"] | broke]
    columns = _labels(lines) | {column: _numbers(lines[column].to_numpy()) for column in _MODEL_COLUMNS}
    columns |= {column: lines[column].tolist() for column in ("stepped", "new_setup")}
    return RowView(
        name=name,
        last=_records(lines.tail(1))[0],
        measured=_records((lines if measured.empty else measured).tail(1))[0],
        sparkline=_sparkline(lines["level"].tail(_SPARK_RUNS).tolist()),
        events=_records(events)[::-1],
        columns=columns,
    )


def _labels(lines: pd.DataFrame) -> Columns:
    times = np.datetime_as_string(lines["time"].dt.tz_localize(None).to_numpy(), unit="s")
    return {"time": times.tolist()} | {column: lines[column].tolist() for column in ("run", "commit", "title")}


def _records(lines: pd.DataFrame) -> list[Line]:
    """`to_dict` goes column by column, which is slow for the few lines that these are."""
    values = lines.to_numpy(object, copy=True)
    values[pd.isna(values)] = None
    return [dict(zip(lines.columns, line, strict=True)) for line in values]


def _numbers(values: np.ndarray) -> list[float | None]:
    return [None if math.isnan(value) else float(f"{value:.5g}") for value in values.tolist()]


def _sparkline(levels: Sequence[float]) -> str:
    """A gap lifts the pen. Each stroke opens with a dot, so that a lone run shows."""
    known = [level for level in levels if not math.isnan(level)]
    if not known:
        return ""
    middle = (max(known) + min(known)) / 2
    span = max(max(known) - min(known), _LEAST_SPARK_SPAN * middle)
    path, is_down = "", False
    for index, level in enumerate(levels):
        if not math.isnan(level):
            x, y = _SPARK_WIDTH * index / max(1, len(levels) - 1), _SPARK_HEIGHT * (0.5 - (level - middle) / span)
            path += f"L{x:.1f} {y:.1f}" if is_down else f"M{x:.1f} {y:.1f}h0"
        is_down = not math.isnan(level)
    return path
