"""What a machine can resolve, from races of a build against itself."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

import numpy as np

from bot.core.plan import Plan, Record
from bot.core.samples import Failure, Machine, Samples
from bot.judge.replay import Recording, replay_report
from bot.judge.schedule import default_seconds
from bot.judge.verdicts import judge

CAUGHT, INCONCLUSIVE = 0.95, 0.03  # with the plan's false-alarm rate, what it takes for a resolution to be usable
REPORTS, SLOWED_REPORTS = 1000, 400
_RESOLUTIONS = (0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005)
_BLUR = 0.3  # of the launches' spread


class Rates(Record):
    """Shares of the reports that were replayed at one resolution."""

    resolution: float
    false_alarms: float
    inconclusive: float
    caught: float  # with one row slower by the resolution
    seconds: float  # to measure an unchanged report
    seconds_if_slower: float
    usable: bool


class Calibration(Record):
    verdict: Literal["ok", "inconclusive", "error"]  # ok if the resolution that was asked for is usable
    resolution: float
    false_alarm_rate: float | None  # at that resolution
    smallest_change: float | None
    rates: list[Rates]
    unchanged_rows: int  # raced live, as are the next three
    unchanged_flagged: int
    planted_rows: int
    planted_caught: int
    launches: int
    failures: dict[str, Failure]
    machine: Machine
    seconds: float


def calibrate(races: Sequence[Samples], seconds: float) -> Calibration:
    """The races share a plan, except that some have a slowdown planted in the head."""
    plan, random = races[0].plan, np.random.default_rng(0)
    failures = {
        row.name: failure for race in races for row in race.rows for failure in (row.flaky | row.failures).values()
    }
    names = [row.name for row in races[0].rows if row.launches and row.name not in failures]
    recordings = [_recording(races, name, random) for name in names]
    rates: list[Rates] = []
    for resolution in sorted({*_RESOLUTIONS, plan.resolution}, reverse=True) if names else ():
        if rates and not rates[-1].usable and resolution < plan.resolution:
            break
        budget = plan.seconds_per_shard if resolution == plan.resolution else default_seconds(len(names), resolution)
        changes = {"rows": list(map(plan.row, names)), "resolution": resolution, "seconds_per_shard": budget}
        rates.append(_rates(recordings, plan.model_copy(update=changes), random))
    own = next((each for each in rates if each.resolution == plan.resolution), None)
    unchanged, planted = (
        [
            row.speed
            for race in races
            if bool(race.plan.head.planted) == slowed
            for row in judge([race]).rows
            if row.name in names
        ]
        for slowed in (False, True)
    )
    return Calibration(
        verdict="error" if not own else "ok" if own.usable else "inconclusive",
        resolution=plan.resolution,
        false_alarm_rate=own.false_alarms if own else None,
        smallest_change=min((each.resolution for each in rates if each.usable), default=None),
        rates=rates,
        unchanged_rows=len(unchanged),
        unchanged_flagged=unchanged.count("slower") + unchanged.count("faster"),
        planted_rows=len(planted),
        planted_caught=planted.count("slower"),
        launches=sum(len(race.row(name).launches) for race in races for name in names),
        failures=failures,
        machine=races[0].machine,
        seconds=seconds,
    )


def _recording(races: Sequence[Samples], name: str, random: np.random.Generator) -> Recording:
    """Planted slowdowns are taken out again. The values are blurred, or a few launches would often be drawn twice."""
    parts = [Recording.of(race.row(name).launches).slowed(1 / (1 + race.plan.head.planted) - 1) for race in races]
    ratios = np.concatenate([part.both_ways_round().ratios for part in parts]).repeat(100, axis=0)
    blurred = ratios + random.normal(0, _BLUR * ratios.std(axis=0), ratios.shape)
    return Recording(blurred, fmean(part.launch_seconds for part in parts))


def _rates(rows: Sequence[Recording], plan: Plan, random: np.random.Generator) -> Rates:
    same = [replay_report(rows, plan, random) for _ in range(REPORTS)]
    slower = []
    for index in range(SLOWED_REPORTS):
        at = index % len(rows)
        slower.append(replay_report([rows[at].slowed(plan.resolution), *rows[:at], *rows[at + 1 :]], plan, random))
    false_alarms, inconclusive = fmean(run.flagged for run in same), fmean(run.inconclusive for run in same)
    caught = fmean(run.changes[0] == "slower" for run in slower)
    return Rates(
        resolution=plan.resolution,
        false_alarms=false_alarms,
        inconclusive=inconclusive,
        caught=caught,
        seconds=fmean(run.seconds for run in same),
        seconds_if_slower=fmean(run.seconds for run in slower),
        usable=false_alarms <= plan.false_alarm_rate and inconclusive <= INCONCLUSIVE and caught >= CAUGHT,
    )
