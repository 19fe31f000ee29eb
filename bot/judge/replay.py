"""Error rates of the sequential test, from reports that are resampled from launches of identical code."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bot.core.plan import Plan
from bot.core.samples import MAX_LAUNCHES, Launch
from bot.judge.estimates import total_ratio, typical_ratio
from bot.judge.speed import FIRST_LOOK, Change, decide, decide_geometric_mean, without_stopping_bias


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


def replay_report(rows: Sequence[Recording], plan: Plan, random: np.random.Generator) -> Replay:
    """One recording for each row of the plan. The time is shared out as `schedule.next_step` does it."""
    drawn = [row.ratios[random.integers(len(row.ratios), size=MAX_LAUNCHES)].T.tolist() for row in rows]
    counts = [FIRST_LOOK] * len(rows)
    decisions = [decide(typical[:FIRST_LOOK], total[:FIRST_LOOK], plan) for typical, total in drawn]
    queue = sorted((FIRST_LOOK * row.launch_seconds, at) for at, row in enumerate(rows))  # the least time first
    total = math.fsum(spent for spent, _ in queue)
    while queue:
        spent, at = heapq.heappop(queue)
        cost = rows[at].launch_seconds
        if decisions[at].settled or counts[at] == MAX_LAUNCHES or cost > plan.seconds_per_shard - total:
            continue
        counts[at] += 1
        total += cost
        heapq.heappush(queue, (spent + cost, at))
        decisions[at] = decide(drawn[at][0][: counts[at]], drawn[at][1][: counts[at]], plan)
    decisions = [
        without_stopping_bias(decision, typical[:count], totals[:count], plan)
        for decision, (typical, totals), count in zip(decisions, drawn, counts, strict=True)
    ]
    mean, flagged = decide_geometric_mean([decision.estimate for decision in decisions if decision.estimate], plan)
    return Replay([decision.change for decision in decisions], counts, mean.change, flagged, total)
