"""The one pipeline: request -> checkouts -> plan -> builds -> samples. A series of races shares the first steps."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from bench_suite.cases import Case, build_case
from bench_suite.suites import Row, load_suite
from bench_suite.values import MAX_NAME
from bot.builds.checkout import check_out
from bot.builds.environments import Build, Recipe, build, own_build
from bot.builds.revisions import resolve_head
from bot.compare.planning import Source, check_heads_suite, check_out_sides, choose_rows, make_plan
from bot.compare.progress import Progress
from bot.compare.request import UNSUPERVISED, Itself, Peer, Request, Supervision
from bot.core.config import Config, read_config
from bot.core.errors import InputError, RunError
from bot.core.plan import ADDED_SUFFIX, ROLES, Plan, Role, Side
from bot.core.samples import MAX_POINTERS, BuildRecord, Failure, RowSamples, Samples
from bot.measure.client import Limits
from bot.measure.race import CompileCaches, Entry, Grid, race
from bot.report.peers import PEER_TITLES
from bot.system.cache import trim_cache
from bot.system.environment import allowed_environment
from bot.system.git import Git
from bot.system.machine import describe_machine, usable_memory
from bot.system.processes import SideFailed
from bot.system.sandbox import Sandbox

_MEMORY_SHARE = 0.45  # two workers are alive at once


def measure(request: Request, progress: Progress, supervision: Supervision = UNSUPERVISED) -> Samples:
    """Bad input raises InputError or SuiteError before anything is built. A side that fails is a result."""
    start = time.monotonic()
    with _line_up(request, progress, supervision) as grid, CompileCaches() as caches:
        samples = race(grid, progress.measuring, caches)
    return samples.model_copy(update={"seconds": time.monotonic() - start})


@contextlib.contextmanager
def _line_up(request: Request, progress: Progress, supervision: Supervision = UNSUPERVISED) -> Iterator[Grid]:
    machine = describe_machine()
    with contextlib.ExitStack() as stack:
        progress.step("Checking out")
        sources, governing = check_out_sides(request, stack)
        pointers = _lfs_pointers(sources)
        rows = choose_rows(request, governing, sources["head"])
        plan = make_plan(request, sources, governing.config, rows)
        names = [row.name for row in plan.rows_of(request.shard)]
        if not names:
            raise InputError(f"shard {request.shard}/{request.shards} is empty: there are only {len(rows)} rows")
        if governing is sources["head"] or any(name.endswith(ADDED_SUFFIX) for name in names):
            supervision.before_added_rows()
        runnable = [row for row in rows if row.name in names and row.threads <= machine.cores]
        cases = prepare_cases(runnable, progress)
        check_heads_suite(request, sources, lambda rows: prepare_cases(rows, progress))
        entries = {row.name: Entry(row, case) for row, case in zip(runnable, cases, strict=True)}
        builds, failures = _build(
            plan, sources, governing.config, progress, supervision.sandboxes, alone=request.head_alone
        )
        samples = Samples(
            plan=plan,
            shard=request.shard,
            machine=machine,
            lfs_pointers=pointers,
            builds={role: BuildRecord(dependencies=dict(built.dependencies)) for role, built in builds.items()},
            rows=[
                RowSamples(name=name, model_digest=entries[name].case.digest, failures=failures)
                if name in entries
                else RowSamples(name=name, skipped=True)
                for name in names
            ],
        )
        stack.callback(trim_cache)
        if supervision.earlier:
            samples = samples.resuming(supervision.earlier)
        yield Grid(samples, entries, builds, _limits(governing.config))


def warm(repository: Path, progress: Progress) -> list[Case]:
    """Cache what a later comparison will need of this commit as its base: the suite's cases, and the build."""
    git = Git.containing(repository)
    with check_out(git, resolve_head(git, "HEAD")) as checkout:
        config = read_config(checkout.source, checkout.commit[:7]) or Config()
        cases = prepare_cases(load_suite(config.suite, checkout.source), progress)
        progress.step("Building")
        try:
            build(checkout, _recipe(config, config))
        except SideFailed as failed:
            raise RunError(_build_failed(failed.failure)) from failed
    return cases


def prepare_cases(rows: Sequence[Row], progress: Progress) -> list[Case]:
    cases = []
    for done, row in enumerate(rows):
        progress.step(f"[{done}/{len(rows)} ready] Preparing {row.name}")
        cases.append(build_case(row))
    return cases


def _lfs_pointers(sources: Mapping[Role, Source]) -> list[str]:
    """Those that are the same on both sides. If one differs, the race would miss that change."""
    sides = [source.checkout.pointers for source in sources.values()]
    paths = sorted({path for pointers in sides for path in pointers})
    if changed := [path for path in paths if len({pointers.get(path) for pointers in sides}) > 1]:
        raise RunError(
            f"{changed[0]} has changed, but is only a Git LFS pointer: its content is neither in the clone nor could be"
            " fetched. Install git-lfs, and run `git lfs fetch origin` with both revisions"
        )
    return [path.encode(errors="replace").decode()[-MAX_NAME:] for path in paths[:MAX_POINTERS]]


def _build(
    plan: Plan,
    sources: Mapping[Role, Source],
    governing: Config,
    progress: Progress,
    sandboxes: Mapping[Role, Sandbox],
    *,
    alone: bool,
) -> tuple[dict[Role, Build], dict[Role, Failure]]:
    builds: dict[Role, Build] = {}
    failures: dict[Role, Failure] = {}
    for role in ROLES:
        sandbox = sandboxes.get(role)
        if alone and role == "base":
            failures[role] = Failure(stage="build", message="it has no perfbot config")
            continue
        if not (source := sources.get(role)):
            builds[role] = own_build(plan.side(role).backend, allowed_environment(governing.pass_env), sandbox)
            continue
        if role == "head" and source is sources.get("base") and not alone:
            if failures:
                raise RunError(_build_failed(failures["base"]))
            builds[role] = builds["base"]
            continue
        progress.step(f"Building the {role}")
        try:
            builds[role] = build(source.checkout, _recipe(source.config, governing, sandbox))
        except SideFailed as failed:
            failures[role] = failed.failure
    return builds, failures


def _build_failed(failure: Failure) -> str:
    return f"the build failed: {failure.message}: {failure.log}"


def _recipe(own: Config, governing: Config, sandbox: Sandbox | None = None) -> Recipe:
    return Recipe(own.build, own.setup, governing.build_timeout, governing.pass_env, sandbox, own.backend)


def _limits(governing: Config) -> Limits:
    memory = governing.memory_limit_gb * 2**30 if governing.memory_limit_gb else usable_memory() * _MEMORY_SHARE
    return Limits(governing.compile_timeout, governing.run_timeout, int(memory))


def installed_peers() -> list[str]:
    return [peer for peer in PEER_TITLES if find_spec(peer)]


def race_peers(request: Request, peers: Sequence[str], progress: Progress) -> list[Samples]:
    """The head is built and compiled once."""
    start, races = time.monotonic(), []
    with _line_up(replace(request, base=Peer(peers[0])), progress) as grid, CompileCaches() as caches:
        for peer in peers:
            base = own_build(peer, grid.builds["base"].environment)
            plan = grid.samples.plan.model_copy(update={"base": Side(backend=peer)})
            records = grid.samples.builds | {"base": BuildRecord(dependencies=dict(base.dependencies))}
            samples = grid.samples.model_copy(update={"plan": plan, "builds": records})
            against = replace(grid, samples=samples, builds={**grid.builds, "base": base})
            samples = race(against, progress.measuring, caches, keep=() if peer == peers[-1] else ("head",))
            for name in grid.entries:
                caches.drop(name, "base")
            races.append(samples.model_copy(update={"seconds": time.monotonic() - start}))
            start = time.monotonic()
    return races


def race_itself(request: Request, seconds: float, progress: Progress) -> list[Samples]:
    """Unchanged, and slowed by the resolution, by turns: once each, and then until the time is up."""
    races: list[Samples] = []
    with _line_up(replace(request, base=Itself()), progress) as grid, CompileCaches() as caches:
        plan, end = grid.samples.plan, time.monotonic() + seconds
        slowed = plan.model_copy(update={"head": plan.head.model_copy(update={"planted": plan.resolution})})
        for chosen in itertools.cycle((plan, slowed)):
            if len(races) >= 2 and (
                time.monotonic() > end or all(row.failures or row.skipped for row in races[0].rows)
            ):
                break
            progress.step(f"Race {len(races) + 1}: {'a planted slowdown' if chosen is slowed else 'unchanged'}")
            samples = grid.samples.model_copy(update={"plan": chosen})
            races.append(race(replace(grid, samples=samples), progress.measuring, caches, keep=ROLES))
    return races
