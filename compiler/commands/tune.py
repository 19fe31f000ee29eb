"""Shows the tuner's progress and its outcome."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from rich import box
from rich.console import Console
from rich.progress import Progress as Bar
from rich.table import Column, Table
from rich.text import Text

from compiler.commands.arrays import parse_extents
from compiler.commands.explain import task_text
from compiler.commands.status import SECONDS_A_LINE
from compiler.errors import InputError, unknown_name
from compiler.ir.graph import Shape
from compiler.kernels.knobs import SplitName
from compiler.tuning.search import Space
from compiler.tuning.splits import Policy
from compiler.tuning.tuner import Outcome, Progress
from compiler.tuning.verdict import TaskResult


def parse_space(policy: Policy, max_factor: int | None, candidates: Sequence[str]) -> Space:
    if (policy == "candidate") != bool(candidates):
        raise InputError("--policy candidate and --candidate need each other")
    listed: dict[str, list[Shape]] = {}
    for text in candidates:
        name, split = parse_extents(text, "--candidate", "rows=4,6")
        if name not in get_args(SplitName):
            raise InputError(unknown_name("split", name, get_args(SplitName)))
        if not split or 0 in split:
            raise InputError(f"--candidate {text}: expected factors of at least 1")
        listed.setdefault(name, []).append(split)
    return Space(policy, max_factor, listed)


@contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """It starts no thread, because the tuner forks."""
    console, last_line = Console(stderr=True), -math.inf
    with Bar(console=console, auto_refresh=False, transient=True, disable=not console.is_terminal) as bar:
        line = bar.add_task("Compiling", total=1)

        def show(progress: Progress) -> None:
            nonlocal last_line
            resumed = f" after {progress.earlier_trials} from earlier runs" if progress.earlier_trials else ""
            text = f"{progress.trials} trials{resumed}, about {progress.speedup:.2f}× the cost model's speed"
            text += "; timing the whole model" if progress.done == 1 else ""
            bar.update(line, description=text, completed=progress.done, refresh=True)
            if not console.is_terminal and time.monotonic() > last_line + SECONDS_A_LINE:
                last_line = time.monotonic()
                console.print(f"{progress.done:.0%}: {text}", soft_wrap=True)

        if not console.is_terminal:
            console.print("Compiling")
        yield show


def task_table(tasks: list[TaskResult]) -> Table:
    figures = (Column(title, justify="right") for title in ("Steps", "ms", "Tuned", "GFLOP/s"))
    table = Table(Column("Task", overflow="fold"), *figures, Column("Settings", overflow="fold"), box=box.SIMPLE_HEAD)
    for one in sorted(tasks, key=lambda one: -one.timing.before):
        table.add_row(
            Text(task_text(one.task)),
            str(one.steps),
            f"{one.timing.before * 1e3:.3f}",
            f"{one.timing.after * 1e3:.3f}",
            f"{one.flops / one.timing.after / 1e9:.0f}" if one.flops else "",
            Text(" ".join(f"{name}={str(value).replace(' ', '')}" for name, value in one.settings.items())),
        )
    return table


def summary(outcome: Outcome, records: Path) -> Iterator[str]:
    verdict, timing = outcome.verdict, outcome.verdict.timing
    failures = Counter(trial.failure for trial in outcome.trials if trial.failure)
    yield f"{len(outcome.trials)} trials on {len(verdict.tasks)} tasks, of which {failures.total()} failed."
    yield from (f"  {count} because {failure}" for failure, count in failures.most_common(3))
    before, after = timing.before * 1e3, timing.after * 1e3
    yield f"{before:.3f} ms a call before, {after:.3f} ms after: {before / after:.3f}×."
    yield f"Nothing was kept: {verdict.refusal}." if verdict.refusal else f"Kept in {records}."
