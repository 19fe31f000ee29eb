"""Error rates of the sequential test on recorded noise: `python -m tests.acceptance.verdicts.replay_noise`.

noise/*.npy hold seconds, shaped (launch, round, side, call), from two identical ONNX Runtime workers running
MobileNetV2 on one pinned thread of a shared 2-core VM.
"""

from pathlib import Path
from statistics import fmean

import numpy as np

from bot.core.plan import ROLES, Plan, PlannedRow, Side
from bot.core.samples import Launch, OutputCheck, SideRun
from bot.judge.replay import Recording, Replay, replay_report
from bot.judge.schedule import default_seconds

REPORTS = 2000
ROWS = 12
START_SECONDS = 0.7  # to start a pair of workers; the traces hold only the calls


def trace(name: str) -> np.ndarray:
    return np.load(Path(__file__).parent / f"noise/mobilenetv2-{name}.npy")


def recording(name: str) -> Recording:
    check, launches = OutputCheck(error=0, output="y"), []
    for times in trace(name):
        turns = (times * 1e9).astype(int)
        runs = {
            role: SideRun(turns=turns[:, side].tolist(), check=check, compile_seconds=0, peak_bytes=0)
            for side, role in enumerate(ROLES)
        }
        launches.append(Launch(runs=runs, seconds=START_SECONDS + float(times.sum())))
    return Recording.of(launches).both_ways_round()


def default_plan(resolution: float) -> Plan:
    side = Side(backend="replay")
    rows = [PlannedRow(name=str(index), batch=1, threads=1, precision="fp32", tolerance=0) for index in range(ROWS)]
    seconds = default_seconds(ROWS, resolution)
    return Plan(base=side, head=side, suite="replay", rows=rows, resolution=resolution, seconds_per_shard=seconds)


def replays(first: Recording, others: Recording, resolution: float, count: int = REPORTS) -> list[Replay]:
    random, plan = np.random.default_rng(0), default_plan(resolution)
    return [replay_report([first, *[others] * (ROWS - 1)], plan, random) for _ in range(count)]


def share(runs: list[Replay], change: str) -> float:
    """Of the reports whose first row ends so."""
    return fmean(run.changes[0] == change for run in runs)


def figures(name: str, resolution: float) -> dict[str, str]:
    noise = recording(name)
    same = replays(noise, noise, resolution)
    slower = replays(noise.slowed(resolution), noise, resolution)
    stalling = replays(noise.slowed(by_stalls=resolution), noise, resolution)
    all_slower = replays(noise.slowed(resolution / 2), noise.slowed(resolution / 2), resolution)
    return {
        "Unchanged: false alarms": f"{fmean(run.flagged for run in same):.2%}",
        "Unchanged: inconclusive": f"{fmean(run.inconclusive for run in same):.2%}",
        "Unchanged: mean reported change": f"{fmean(run.mean_change for run in same):+.3%}",
        "Unchanged: launches a row": f"{np.mean([run.launches for run in same]):.1f}",
        "Unchanged: time a report": f"{fmean(run.seconds for run in same):.0f} s",
        "One row slower by the resolution: caught": f"{share(slower, 'slower'):.1%}",
        "Its launches": f"{fmean(run.launches[0] for run in slower):.1f}",
        "Stalls that cost the resolution: caught": f"{share(stalling, 'slower'):.1%}",
        "Those stalls: inconclusive": f"{share(stalling, 'inconclusive'):.1%}",
        "Every row slower by half the resolution: caught": f"{fmean(run.flagged for run in all_slower):.1%}",
    }


def main() -> None:
    settings = (("quiet", 0.03), ("busy", 0.03), ("quiet", 0.01))
    columns = {f"{name.capitalize()}, {resolution:.0%}": figures(name, resolution) for name, resolution in settings}
    print(f"| Noise and resolution | {' | '.join(columns)} |\n|:--{'|--:' * len(columns)}|")
    for title in next(iter(columns.values())):
        print(f"| {title} | {' | '.join(column[title] for column in columns.values())} |")


if __name__ == "__main__":
    main()
