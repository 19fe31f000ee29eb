"""The measuring loop: do what `next_step` asks until it asks for nothing."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from bench_suite.cache import cache_root
from bench_suite.cases import Case
from bench_suite.suites import Row
from bot.builds.environments import Build
from bot.judge.schedule import next_step, open_rows
from bot.measure.adapters import ADAPTERS
from bot.measure.client import Limits, Subject
from bot.measure.launch import Track, run_launch
from bot.measure.machine import usable_cores
from bot.plan import Role, Side
from bot.processes.janitor import scratch_directory
from bot.samples import Launch, Samples


@dataclass(frozen=True)
class Entry:
    row: Row
    case: Case


def race(
    samples: Samples,
    entries: Mapping[str, Entry],
    builds: Mapping[Role, Build],
    limits: Limits,
    on_step: Callable[[Samples, str], None],
) -> Samples:
    """Adds launches to the rows of `samples`."""
    plan, cores = samples.plan, usable_cores()
    planned = {row.name: row for row in plan.rows}
    subjects: dict[str, dict[Role, Subject]] = {}
    caches: dict[str, contextlib.ExitStack] = {}
    with contextlib.ExitStack() as stack:
        while step := next_step(samples):
            on_step(samples, step.row)
            entry, cold = entries[step.row], step.row not in subjects
            if cold:
                caches[step.row] = stack.enter_context(contextlib.ExitStack())
                subjects[step.row] = {
                    role: _subject(plan.side(role), build, entry.row, _empty_cache(caches[step.row]))
                    for role, build in builds.items()
                }
            start = time.monotonic()
            track = Track(planned[step.row], entry.case, cores, limits)
            runs, failures = run_launch(track, subjects[step.row], cold=cold)
            launch = Launch(runs=runs, seconds=time.monotonic() - start)
            rows = [
                row.model_copy(update={"launches": [*row.launches, launch], "failures": row.failures | failures})
                if row.name == step.row
                else row
                for row in samples.rows
            ]
            samples = samples.model_copy(update={"rows": rows})
            if step.row not in [row.name for row in open_rows(samples)]:
                caches[step.row].close()  # compiled models are large
    return samples


def _empty_cache(stack: contextlib.ExitStack) -> Path:
    """One for each side of each row: the first compile is cold, and no side can be handed the other's code."""
    return stack.enter_context(scratch_directory(cache_root() / "workers")).path


def _subject(side: Side, build: Build, row: Row, cache: Path) -> Subject:
    options: dict[str, JsonValue] = {"device": "CPU"}
    if side.backend in ADAPTERS:
        options["precision"] = row.precision
    row_options = row.options if side.commit else {}  # they are meant for the repository's backend, not for a peer
    options |= {**side.options, **row_options, **side.overrides, "threads": row.threads}
    return Subject(build.python, build.checkout, build.environment, side.backend, options, cache)
