"""What to measure next."""

import math
from dataclasses import dataclass

from bot.judge.speed import decide_row, first_look
from bot.plan import ROLES
from bot.samples import MAX_LAUNCHES, RowSamples, Samples

_SECONDS_A_ROW = 35
_LEAST_SECONDS = 150


@dataclass(frozen=True)
class LaunchStep:
    row: str


def next_step(samples: Samples) -> LaunchStep | None:
    """Every row gets enough launches for a first look. The time that is left is shared among undecided rows."""
    rows = open_rows(samples)
    for row in rows:
        if len(row.launches) < first_look(samples.plan):
            return LaunchStep(row.name)
    left = samples.plan.seconds_per_shard - sum(map(_spent, samples.rows))
    affordable = [row for row in rows if row.launches[-1].seconds <= left]
    return LaunchStep(min(affordable, key=_spent).name) if affordable else None


def open_rows(samples: Samples) -> list[RowSamples]:
    """Those about which another launch could tell us something."""
    return [row for row in samples.rows if _is_open(row, samples)]


def default_seconds(rows: int, resolution: float) -> float:
    """Halving the resolution takes four times the launches."""
    return math.ceil(max(_LEAST_SECONDS, _SECONDS_A_ROW * rows) * max(1, (0.03 / resolution) ** 2))


def _is_open(row: RowSamples, samples: Samples) -> bool:
    if row.skipped or len(row.failures) == len(ROLES) or len(row.launches) >= MAX_LAUNCHES:
        return False
    if row.failures:
        return not row.launches  # one launch shows whether the other side works
    return not decide_row(row, samples.plan).settled


def _spent(row: RowSamples) -> float:
    return sum(launch.seconds for launch in row.launches)
