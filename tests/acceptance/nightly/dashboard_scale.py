"""How long the dashboard takes to build and to open: `python -m tests.acceptance.nightly.dashboard_scale [YEARS...]`.

Each history has a run a night of 34 rows in three shards. It repeats a simulated month with one regression.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import sync_playwright

from bench_suite.suites import load_suite
from bot.nightly.night import join, record
from bot.nightly.plan import plan_night
from bot.nightly.races import measure_night
from bot.nightly.records import Run
from bot.nightly.state import State
from tests.bot.nightly.simulated import World
from tests.bot.nightly.test_dashboard import CHROMIUM

_CHARTS_DRAWN = "document.querySelectorAll('.chart .trace').length > 1 && performance.now()"


def month(folder: Path) -> list[Run]:
    world, state, runs = World(folder, [row.name for row in load_suite("full", Path())]), State(), []
    for day in range(30):
        world.commit("Tile the inner loop of the convolution", **{world.rows[0]: {10: 1.1, 20: 1 / 1.1}.get(day, 1)})
        night = plan_night(world.racer, state, "HEAD")
        run = join(world.git, night, [measure_night(world.racer, night.shard(shard)) for shard in night.shards])
        points = [point.model_copy(update={"peers": {"onnxruntime": 1.1, "openvino": 0.9}}) for point in run.points]
        runs.append(record(run.model_copy(update={"points": points}), state, world.history, world.git, None))
    return runs


def write_history(folder: Path, runs: list[Run], nights: int) -> None:
    (folder / "runs").mkdir(parents=True)
    for day in range(nights):
        run, when = runs[day % len(runs)], datetime(2000, 1, 1, tzinfo=UTC) + timedelta(days=day)
        run = run.model_copy(update={"recorded": when, "commit": run.commit.model_copy(update={"time": when})})
        (folder / f"runs/{run.id}.json").write_text(run.model_dump_json())


def open_first_page(site: Path) -> list[float]:
    """Seconds until the table is painted and sorts, and until the charts are drawn: medians of three cold loads."""
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        for _ in range(3):
            with browser.new_context() as context:
                page = context.new_page()
                page.goto((site / "index.html").as_uri())
                drawn = page.wait_for_function(_CHARTS_DRAWN).json_value()
                marks = (
                    "['usable', 'first-contentful-paint'].map(name => performance.getEntriesByName(name)[0].startTime)"
                )
                times.append((max(page.evaluate(marks)), drawn))
    return [statistics.median(each) / 1000 for each in zip(*times, strict=True)]


def main(years: list[int]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        runs = month(Path(scratch))
        for count in years:
            history, site = Path(scratch, f"history-{count}"), Path(scratch, f"site-{count}")
            write_history(history, runs, 365 * count)
            start = time.monotonic()
            command = [Path(sys.executable).with_name("perfbot"), "dashboard", "--history", history, "--out", site]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            built, (usable, drawn) = time.monotonic() - start, open_first_page(site)
            sizes = [sum(path.stat().st_size for path in folder.rglob("*")) / 2**20 for folder in (history, site)]
            print(
                f"{count} years: built in {built:.1f} s, usable in {usable:.2f} s, charts drawn in {drawn:.2f} s;",
                f"history {sizes[0]:.0f} MB, site {sizes[1]:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [3, 30])
