"""Error rates of the sequential test on recorded noise: `python benchmarks/replay_noise.py`.

noise/*.npy hold seconds, shaped (launch, round, side, call), from two identical ONNX Runtime workers running
MobileNetV2 on one pinned thread of a shared 2-core VM.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bot.judge.estimates import total_ratio, typical_ratio
from bot.judge.speed import Change, Decision, decide, decide_geometric_mean
from bot.plan import ROLES, Plan, PlannedRow, Side
from bot.samples import Launch, OutputCheck, SideRun

MOST_LAUNCHES = 60  # stands in for the time budget
REPORTS = 2000


@dataclass(frozen=True)
class Replay:
    changes: list[Change]
    launches: list[int]
    mean_flagged: bool

    @property
    def outcome(self) -> str:
        if self.mean_flagged or {"slower", "faster"} & set(self.changes):
            return "flagged"
        return "inconclusive" if "inconclusive" in self.changes else "clear"


def recorded_launches(trace: str) -> np.ndarray:
    """The typical and the total log ratio of each launch, with the sides both ways round."""
    nanoseconds = (np.load(Path(__file__).parent / f"noise/mobilenetv2-{trace}.npy") * 1e9).astype(int)
    check, ratios = OutputCheck(error=0, output="y"), []
    for times in nanoseconds:
        runs = {
            role: SideRun(turns=times[:, side].tolist(), check=check, compile_seconds=0, peak_bytes=0)
            for side, role in enumerate(ROLES)
        }
        launch = Launch(runs=runs, seconds=0)
        ratios.append((typical_ratio(launch), total_ratio(launch)))
    return np.concatenate([ratios, np.negative(ratios)])


def replay_report(
    launches: np.ndarray, plan: Plan, random: np.random.Generator, slowdown: float = 0, stall: float = 0
) -> Replay:
    """The first row is slower by `slowdown` in every call, and by `stall` more in total time only."""
    planted = np.log1p([slowdown, slowdown + stall])
    decisions, counts = [], []
    for index in range(len(plan.rows)):
        drawn = launches[random.integers(len(launches), size=MOST_LAUNCHES)] - (0 if index else planted)
        decision, count = _sample_until_settled(*drawn.T.tolist(), plan)
        decisions.append(decision)
        counts.append(count)
    _, flagged = decide_geometric_mean([decision.estimate for decision in decisions if decision.estimate], plan)
    return Replay([decision.change for decision in decisions], counts, flagged is not None)


def _sample_until_settled(typical: list[float], total: list[float], plan: Plan) -> tuple[Decision, int]:
    for count in range(1, len(typical) + 1):
        if (decision := decide(typical[:count], total[:count], plan)).settled:
            break
    return decision, count


def main() -> None:
    random, side = np.random.default_rng(0), Side(backend="replay")
    rows = [PlannedRow(name=str(index), batch=1, threads=1, precision="fp32", tolerance=0) for index in range(12)]
    print("| Noise | Resolution | False alarms | Inconclusive | Launches | Caught | Launches | Stalls caught |")
    print("|:--" + "|--:" * 7 + "|")
    for trace, resolution in (("quiet", 0.03), ("busy", 0.03), ("quiet", 0.01)):
        plan = Plan(base=side, head=side, suite="replay", rows=rows, resolution=resolution, seconds_per_shard=1)
        launches = recorded_launches(trace)
        same, slower, stalling = (
            [replay_report(launches, plan, random, **planted) for _ in range(REPORTS)]
            for planted in ({}, {"slowdown": resolution}, {"stall": 0.095})
        )
        cells = [
            f"{resolution:.0%}",
            *(f"{np.mean([run.outcome == outcome for run in same]):.2%}" for outcome in ("flagged", "inconclusive")),
            f"{np.mean([run.launches for run in same]):.1f}",
            f"{np.mean([run.changes[0] == 'slower' for run in slower]):.1%}",
            f"{np.mean([run.launches[0] for run in slower]):.1f}",
            f"{np.mean([run.changes[0] == 'slower' for run in stalling]):.1%}",
        ]
        print(f"| {trace} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
