"""The measuring loop: do what the `Schedule` asks until it asks for nothing."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import JsonValue

from bench_suite.cache import cache_root
from bench_suite.cases import Case
from bench_suite.suites import Row
from bot.builds.environments import Build
from bot.builds.isolation import UsedFiles, check_isolation
from bot.core.plan import ROLES, Plan, Role
from bot.core.samples import Diagnosis, Launch, RowSamples, Samples, Trial
from bot.judge.schedule import LaunchStep, NextStep, ProfileStep, Schedule, TraceStep, TrialStep
from bot.measure.adapters import ADAPTERS
from bot.measure.client import Limits, Subject
from bot.measure.diagnosis import profile_sides, trace_wrong_node
from bot.measure.launch import LONG, USUAL, Track, run_launch
from bot.system.janitor import scratch_directory
from bot.system.machine import busy_cores, usable_cores


@dataclass(frozen=True)
class Entry:
    row: Row
    case: Case


@dataclass(frozen=True)
class RaceSetup:
    """Everything that is ready before the first launch."""

    samples: Samples  # with no launches yet
    entries: Mapping[str, Entry]
    builds: Mapping[Role, Build]
    limits: Limits


class CompileCaches(contextlib.ExitStack):
    """One folder for each side of each row: the first compile is cold, and no side can be handed the other's code."""

    def __init__(self) -> None:
        super().__init__()
        self._folders: dict[tuple[str, Role], tuple[Path, contextlib.ExitStack]] = {}

    def folder(self, row: str, role: Role) -> Path:
        if (row, role) not in self._folders:
            stack = self.enter_context(contextlib.ExitStack())
            self._folders[row, role] = _empty_folder(stack), stack
        return self._folders[row, role][0]

    def drop(self, row: str, role: Role) -> None:
        if held := self._folders.pop((row, role), None):
            held[1].close()


def race(
    setup: RaceSetup, on_step: Callable[[Schedule, NextStep], None], caches: CompileCaches, keep: tuple[Role, ...] = ()
) -> Samples:
    """The sides in `keep` leave their compiled models in `caches`, for a later race."""
    schedule = Schedule(setup.samples)
    while step := schedule.next_step():
        on_step(schedule, step)
        runner, row = _Runner(setup, step.row, caches), schedule.samples.row(step.row)
        schedule.record(runner.launch(row, step) if isinstance(step, LaunchStep) else runner.diagnose(row, step))
        if schedule.is_finished(row.name):
            for role in set(ROLES) - set(keep):
                caches.drop(row.name, role)  # compiled models are large
    return schedule.samples


class _Runner:
    def __init__(self, setup: RaceSetup, name: str, caches: CompileCaches) -> None:
        self.plan, self.builds, self.caches = setup.samples.plan, setup.builds, caches
        self.row = setup.entries[name].row
        self.track = Track(
            self.plan.row(name), setup.entries[name].case, usable_cores(avoiding=busy_cores()), setup.limits
        )

    def launch(self, row: RowSamples, step: LaunchStep) -> RowSamples:
        start = time.monotonic()
        for role in ROLES if step.recompile else ():
            self.caches.drop(row.name, role)
        track = replace(self.track, length=LONG if step.long else USUAL)
        if not any(launch.paired for launch in row.launches):
            track = replace(track, check_files=self._check_isolation)
        subjects = {role: subject for role, subject in self._subjects().items() if role not in row.failures}
        runs, failures = run_launch(track, subjects, cold=step.recompile or not row.launches, in_turn=step.recompile)
        return row.with_launch(Launch(runs=runs, seconds=time.monotonic() - start, recompiled=step.recompile), failures)

    def diagnose(self, row: RowSamples, step: ProfileStep | TrialStep | TraceStep) -> RowSamples:
        start, inquiry = time.monotonic(), row.inquiry or Diagnosis(profiles={})
        found: dict[str, object]
        with contextlib.ExitStack() as stack:

            def fresh_subjects() -> dict[Role, Subject]:
                """A backend's cache might not tell one set of passes or outputs from another."""
                return {role: replace(each, cache=_empty_folder(stack)) for role, each in self._subjects().items()}

            match step:
                case ProfileStep():
                    found = {"profiles": profile_sides(self.track, self._subjects(), timed=step.timed)}
                case TrialStep():
                    head = _with_disabled(fresh_subjects()["head"], step.disabled)
                    run = run_launch(self.track, {"head": head}, cold=False)[0].get("head")
                    trial = Trial(disabled=list(step.disabled), check=run.check if run else None)
                    found = {"trials": [*inquiry.trials, trial]}
                case TraceStep():
                    node = trace_wrong_node(self.track, fresh_subjects, _empty_folder(stack))
                    found = {"traced": True, "wrong_node": node}
        found["seconds"] = inquiry.seconds + time.monotonic() - start
        return row.model_copy(update={"inquiry": inquiry.model_copy(update=found)})

    def _check_isolation(self, used: Mapping[Role, UsedFiles]) -> None:
        check_isolation((self.builds["base"], used["base"]), (self.builds["head"], used["head"]))

    def _subjects(self) -> dict[Role, Subject]:
        return {
            role: _subject(self.plan, role, build, self.row, self.caches.folder(self.row.name, role))
            for role, build in self.builds.items()
        }


def _empty_folder(stack: contextlib.ExitStack) -> Path:
    return stack.enter_context(scratch_directory(cache_root() / "workers")).path


def _subject(plan: Plan, role: Role, build: Build, row: Row, cache: Path) -> Subject:
    side = plan.side(role)
    options: dict[str, JsonValue] = {"device": "CPU"}
    if side.backend in ADAPTERS:
        options["precision"] = row.precision
    row_options = row.options if side.commit else {}  # they are meant for the repository's backend, not for a peer
    options |= {**side.options, **row_options, **side.overrides, "threads": row.threads}
    return Subject(
        build.python, build.checkout, build.environment, side.backend, options, cache, side.planted, build.sandbox
    )


def _with_disabled(subject: Subject, passes: tuple[str, ...]) -> Subject:
    already = subject.options.get("disable") or []
    if not isinstance(already, list):
        already = [*str(already).replace(",", " ").split()]
    return replace(subject, options={**subject.options, "disable": [*already, *passes]})
