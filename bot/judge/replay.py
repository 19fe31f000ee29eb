"""Error rates of the sequential test, from reports that are resampled from launches of identical code."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bot.core.plan import Plan
from bot.core.samples import MAX_LAUNCHES, Launch
from bot.judge.estimates import total_ratio, typical_ratio
from bot.judge.schedule import Sampling, next_launch
from bot.judge.speed import Change, decide, decide_geometric_mean, final_decision, first_look


@dataclass(frozen=True)
class Recording:
    ratios: np.ndarray  # the typical and the total log ratio of each launch
    launch_seconds: float

    @classmethod
    def of(cls, launches: Sequence[Launch]) -> "Recording":
        ratios = np.array([(typical_ratio(launch), total_ratio(launch)) for launch in launches])
        return cls(ratios, float(np.median([launch.seconds for launch in launches])))

    def slowed(self, every_call: float = 0, by_stalls: float = 0) -> "Recording":
        return Recording(self.ratios - np.log1p([every_call, every_call + by_stalls]), self.launch_seconds)

    def both_ways_round(self) -> "Recording":
        """Or the chance lean of a short recording would be replayed as a real difference."""
        return Recording(np.concatenate([self.ratios, -self.ratios]), self.launch_seconds)


@dataclass(frozen=True)
class Replay:
    changes: list[Change]
    launches: list[int]
    mean_change: float
    mean_flagged: Change | None
    seconds: float

    @property
    def flagged(self) -> bool:
        return bool(self.mean_flagged or {"slower", "faster"} & set(self.changes))

    @property
    def inconclusive(self) -> bool:
        return not self.flagged and "inconclusive" in self.changes


Ratios = tuple[list[float], list[float]]  # the typical and the total log ratio of each launch


def replay_launches(rows: Sequence[Recording], plan: Plan, random: np.random.Generator) -> list[Ratios]:
    """The launches that a race would take of each row of the plan, drawn from that row's recording."""
    drawn = [row.ratios[random.integers(len(row.ratios), size=MAX_LAUNCHES)].T.tolist() for row in rows]

    def after(at: int, count: int) -> Sampling:
        (typical, total), cost = drawn[at], rows[at].launch_seconds
        is_open = count < MAX_LAUNCHES and not decide(typical[:count], total[:count], plan).settled
        return Sampling(is_open, count, count * cost, cost)

    # Every row gets its first look whatever the time, so a replay can start from there.
    sampling = [after(at, first_look(plan)) for at in range(len(rows))]
    while (at := next_launch(sampling, plan)) is not None:
        sampling[at] = after(at, sampling[at].launches + 1)
    return [
        (typical[: row.launches], total[: row.launches]) for (typical, total), row in zip(drawn, sampling, strict=True)
    ]


def replay_report(rows: Sequence[Recording], plan: Plan, random: np.random.Generator) -> Replay:
    launches = replay_launches(rows, plan, random)
    decisions = [final_decision(typical, total, plan) for typical, total in launches]
    counts = [len(typical) for typical, _ in launches]
    seconds = math.fsum(count * row.launch_seconds for count, row in zip(counts, rows, strict=True))
    mean, flagged = decide_geometric_mean([decision.estimate for decision in decisions if decision.estimate], plan)
    return Replay([decision.change for decision in decisions], counts, mean.change, flagged, seconds)
