"""A year of nightly runs on recorded noise: `python -m tests.acceptance.nightly.simulated_year [quiet|busy] [SEED]`.

Planning, judging, confirming, bisecting and storing are the real code. Only the launches are resampled.
"""

import random
import sys
import tempfile
from pathlib import Path

from bench_suite.suites import load_suite
from bot.nightly.night import join, record
from bot.nightly.plan import plan_night
from bot.nightly.races import measure_night
from bot.nightly.state import State
from tests.acceptance.verdicts.replay_noise import recording
from tests.bot.nightly.simulated import World

NIGHTS, COMMITS_A_NIGHT, STEPS = 365, 3, 24
CPU_CHANGES = (120, 240)
DRIFT_STARTS = (40, 110, 230, 300)  # each on a row of its own, for 40 nights; two run across a change of CPU
LOST_SHARDS = 0.02
NIGHTS_TO_ACCEPT = 5  # then a person closes the issue


def main(noise: str = "busy", seed: str = "0") -> bool:
    chance, rows = random.Random(int(seed)), [row.name for row in load_suite("full", Path())]
    step_nights = {*CPU_CHANGES, *chance.sample([n for n in range(1, NIGHTS - 5) if n not in CPU_CHANGES], STEPS - 2)}
    drifts = dict(zip(chance.sample(rows, len(DRIFT_STARTS)), DRIFT_STARTS, strict=True))
    planted, opened, drift_seen, named, false_issues = {}, {}, {}, set(), set()
    with tempfile.TemporaryDirectory() as folder:
        world, state = World(Path(folder), rows, recording(noise), int(seed)), State()
        for day in range(NIGHTS):
            if day in CPU_CHANGES:
                world.cpu, world.machine_speeds = f"CPU {day}", {row: chance.uniform(0.6, 1.4) for row in rows}
            world.commit(**{row: 1.002 for row, start in drifts.items() if start <= day < start + 40})
            for is_step in chance.sample([day in step_nights, *[False] * (COMMITS_A_NIGHT - 2)], COMMITS_A_NIGHT - 1):
                row = chance.choice(rows)
                sha = world.commit(**{row: 1.03} if is_step else {})
                planted |= {sha: row} if is_step else {}

            night = plan_night(world.racer, state, "HEAD")
            shards = [measure_night(world.racer, night.shard(n)) for n in night.shards if chance.random() > LOST_SHARDS]
            accept = [key for key in state.open if day - opened[key] >= NIGHTS_TO_ACCEPT]
            run = record(join(world.git, night, shards), state, world.history, world.git, None, accept)
            world.races.clear()
            for attribution in run.found:
                opened.setdefault(attribution.key, day)
                for symptom in attribution.symptoms:
                    row = symptom.rows[0]
                    if symptom.kind == "slower" and planted.get(attribution.key) == row:
                        named.add(attribution.key)
                    elif symptom.kind == "drift" and day >= drifts.get(row, NIGHTS):
                        drift_seen.setdefault(row, 1.002 ** min(40, day - drifts[row] + 1) - 1)
                    else:
                        false_issues.add(attribution.key)
                        print(f"night {day}: false: {symptom}, {attribution.outcome}")
    print(f"Steps of 3% found, with the right commit: {len(named)} of {len(planted)}")
    print(f"Drifts reported: {len(drift_seen)} of {len(drifts)}, at", *(f"{size:.1%}" for size in drift_seen.values()))
    print(f"False issues: {len(false_issues)}")
    is_early = len(drift_seen) == len(drifts) and max(drift_seen.values()) < 0.05
    return len(named) == len(planted) and is_early and len(false_issues) <= 4


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
