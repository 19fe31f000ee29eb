"""Live error rates and causes.

`python -m tests.acceptance.verdicts.live_verdicts FOLDER`, which takes about 30 minutes.

Every figure comes from `perfbot compare` on real commits to a copy of the compiler. Each comparison's samples are kept
in FOLDER, so an interrupted run carries on where it stopped.
"""

import argparse
import contextlib
import multiprocessing
import os
import random
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from bot.core.documents import read_samples
from bot.judge.results import Report, RowResult
from bot.judge.verdicts import judge
from tests.acceptance.verdicts.live_subject import REVISION, Edit, Subject
from tests.acceptance.verdicts.real_edits import MISTAKES, table_line

NINE_ROWS = ("mobilenet", "dense-*", "convs-*", "encoder-*")
FIVE_ROWS = ("mobilenet", "dense-32", "convs-28", "encoder-*")
_RUN = "        return tuple(self.model.run(_listed(inputs)))\n"
_DELAYED_RUN = """\
        from time import perf_counter

        start = perf_counter()
        outputs = tuple(self.model.run(_listed(inputs)))
        self.calls = getattr(self, "calls", 0) + 1
        end = start + (perf_counter() - start) * (1 + {delay})
        while perf_counter() < end:
            pass
        return outputs
"""


@dataclass(frozen=True)
class Comparison:
    base: Sequence[Edit]
    head: Sequence[Edit]
    models: Sequence[str]
    busy: bool = False


def comment(number: int) -> Edit:
    return "compiler/backend.py", "Inputs = ", f"# Build {number}.\nInputs = "


def delay(share: str) -> Edit:
    return "compiler/backend.py", _RUN, _DELAYED_RUN.format(delay=share)


def comparisons() -> dict[str, Comparison]:
    identical = {}
    for n in range(12):
        busy, builds = n % 3 == 2, ([comment(n % 6)], [comment((n + 1) % 6)])
        identical[f"identical-{'busy' if busy else 'quiet'}-{n}"] = Comparison(*builds, NINE_ROWS, busy)
    # The base has the code that delays too, so that the delay is all that differs.
    planted = {f"planted-{n}": Comparison([delay("0")], [comment(n), delay("0.03")], FIVE_ROWS) for n in range(4)}
    stalls = {"stall": Comparison([delay("0")], [delay("(self.calls % 10 == 0)")], FIVE_ROWS)}
    large = {"large": Comparison([comment(0)], [comment(1)], ["resnet50", "inceptionv3"])}
    edits = {
        f"edit-{name}": Comparison([comment(0)], [each.edit], ["mobilenet", "encoder"])
        for name, each in MISTAKES.items()
    }
    return identical | planted | stalls | large | edits


def be_busy() -> None:
    """Bursts of arithmetic and of copying, on any core, the race's included."""
    cores, matrix, block = list(os.sched_getaffinity(0)), np.ones((64, 64), np.float32), np.ones(2**25, np.uint8)
    while True:
        os.sched_setaffinity(0, [random.choice(cores)])
        work = random.choice([lambda: matrix @ matrix, block.copy])
        end = time.monotonic() + random.uniform(0.01, 0.5)
        while time.monotonic() < end:
            work()
        time.sleep(random.uniform(0, 0.2))


@contextlib.contextmanager
def neighbour() -> Iterator[None]:
    process = multiprocessing.Process(target=be_busy, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()


def summarise(folder: Path) -> None:
    def reports(pattern: str) -> list[Report]:
        return [judge([read_samples(path)]) for path in sorted(folder.glob(f"{pattern}.json"))]

    def rows(pattern: str) -> list[RowResult]:
        return [row for report in reports(pattern) for row in report.rows]

    print(
        "| Head | Rows | Slower | Faster | Unchanged | Inconclusive | Intervals over zero | Median change | Launches |"
    )
    print("|:--" + "|--:" * 8 + "|")
    for pattern in ("identical-quiet-*", "identical-busy-*", "planted-*", "stall"):
        if found := rows(pattern):
            cells = [len(found)]
            cells += [
                sum(row.speed == speed for row in found) for speed in ("slower", "faster", "unchanged", "inconclusive")
            ]
            cells.append(sum(row.interval[0] <= 0 <= row.interval[1] for row in found if row.interval))
            change = statistics.median(row.change or 0 for row in found)
            launches = statistics.fmean(row.launches for row in found)
            print(f"| {pattern.removesuffix('-*')} | {' | '.join(map(str, cells))} | {change:+.1%} | {launches:.1f} |")
    verdicts = [report.verdict for report in reports("identical-*")]
    print(f"\nIdentical code: {verdicts.count('ok')} of {len(verdicts)} verdicts were ok.\n")

    for path in folder.glob("large.json"):
        samples = read_samples(path)
        for result, row in zip(judge([samples]).rows, samples.rows, strict=True):
            seconds = sum(launch.seconds for launch in row.launches)
            compiling = max(run.compile_seconds for run in row.launches[0].runs.values())
            print(
                f"{row.name}, {1000 / (result.base.rate or 1):.0f} ms a call: {result.speed}"
                f" in {result.launches} launches, {seconds - compiling:.1f} s and {compiling:.1f} s of cold compile"
            )

    lines = [table_line(name, report) for name in MISTAKES for report in reports(f"edit-{name}")]
    print("\n| Edit | Flagged | Named first | Right |\n|:--|:--|:--|:--|", *(line for line, *_ in lines), sep="\n")
    print(f"\nOf {len(lines)} edits, {sum(line[1] for line in lines)} flagged, {sum(line[2] for line in lines)} named.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--revision", default=REVISION, help="of the compiler")
    parser.add_argument("--only", default="*", help="a glob such as 'edit-*'")
    parser.add_argument("--most", type=int, help="stop after this many comparisons")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    subject, planned = Subject(folder, arguments.revision), comparisons()
    waiting = [name for name in planned if fnmatchcase(name, arguments.only) and not (folder / f"{name}.json").exists()]
    for name in waiting[: arguments.most]:
        comparison = planned[name]
        base = subject.commit(f"before-{name}", comparison.base)
        with neighbour() if comparison.busy else contextlib.nullcontext():
            subject.compare(base, subject.commit(name, comparison.head), comparison.models, folder / f"{name}.json")
    summarise(folder)


if __name__ == "__main__":
    main()
