"""A year of nights with no change of speed: `python -m tests.acceptance.nightly.steady_year [quiet|busy] [SEED]`.

It prints the levels that the dashboard would show, and fails unless they stay at one.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench_suite.suites import load_suite
from bot.nightly.dashboard.charts import overview
from bot.nightly.dashboard.table import history_table
from bot.nightly.night import nightly
from bot.nightly.state import State
from tests.acceptance.verdicts.replay_noise import recording
from tests.bot.nightly.simulated import World

NIGHTS = 365


def main(noise: str = "busy", seed: str = "0") -> bool:
    rows, state, verdicts = [row.name for row in load_suite("full", Path())], State(), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        world = World(Path(folder), rows, recording(noise), int(seed))
        for _ in range(NIGHTS):
            world.commit()
            verdicts[nightly(world.racer, world.history, state).verdict] += 1
            world.races.clear()
        table = history_table(world.history.runs(print))
    means, levels = overview(table)["level"], table["level"]
    print(f"Verdicts: {dict(verdicts)}")
    print(f"Mean reported change: {table['change'].mean():+.3%}")
    print(f"Geometric mean: {means[-1]:.3f} at the end, and {min(means):.3f} to {max(means):.3f} over the year")
    print(f"Any row on any night: {levels.min():.3f} to {levels.max():.3f}")
    return bool(max(abs(mean - 1) for mean in means) <= 0.01 and (levels - 1).abs().max() <= 0.03)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
