"""The one pipeline: request -> checkouts -> plan -> builds -> samples."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from bench_suite.accuracy import tolerance
from bench_suite.cases import Case, build_case
from bench_suite.suites import Row, load_suite, select_rows
from bot.builds.checkout import Checkout, check_out
from bot.builds.environments import Build, Recipe, build, own_build
from bot.builds.git import Git
from bot.builds.revisions import resolve_base, resolve_head
from bot.config import Config, read_config
from bot.errors import InputError, RunError
from bot.judge.schedule import default_seconds
from bot.measure.client import Limits
from bot.measure.machine import describe_machine, usable_memory
from bot.measure.race import Caches, Entry, Grid, race
from bot.own_rows import marked, own_rows
from bot.plan import MAX_ROWS, OWN_SUFFIX, ROLES, Plan, PlannedRow, Role, Side
from bot.processes.environment import allowed_environment
from bot.processes.group import SideFailed
from bot.processes.sandbox import Sandbox
from bot.request import Itself, Peer, Progress, Request
from bot.samples import BuildRecord, Failure, RowSamples, Samples

_MEMORY_SHARE = 0.45  # two workers are alive at once


@dataclass(frozen=True)
class _Source:
    checkout: Checkout
    config: Config


def measure(request: Request, progress: Progress) -> Samples:
    """Bad input raises InputError or SuiteError before anything is built. A side that fails is a result."""
    start = time.monotonic()
    with line_up(request, progress) as grid, Caches() as caches:
        samples = race(grid, progress.measuring, caches)
    return samples.model_copy(update={"seconds": time.monotonic() - start})


@contextlib.contextmanager
def line_up(request: Request, progress: Progress) -> Iterator[Grid]:
    machine = describe_machine()
    with contextlib.ExitStack() as stack:
        progress.step("Checking out")
        sources, exam = _check_out(request, stack)
        rows = _rows(request, exam, sources["head"])
        plan = _plan(request, sources, exam.config, rows)
        names = [row.name for row in plan.rows_of(request.shard)]
        if not names:
            raise InputError(f"shard {request.shard}/{request.shards} is empty: there are only {len(rows)} rows")
        if exam is sources["head"] or any(name.endswith(OWN_SUFFIX) for name in names):
            request.before_own_rows()
        runnable = [row for row in rows if row.name in names and row.threads <= machine.cores]
        cases = prepare_cases(runnable, progress)
        entries = {row.name: Entry(row, case) for row, case in zip(runnable, cases, strict=True)}
        builds, failures = _build(plan, sources, exam.config, progress, request)
        samples = Samples(
            plan=plan,
            shard=request.shard,
            machine=machine,
            builds={role: BuildRecord(dependencies=dict(built.dependencies)) for role, built in builds.items()},
            rows=[
                RowSamples(name=name, model_digest=entries[name].case.digest, failures=failures)
                if name in entries
                else RowSamples(name=name, skipped=True)
                for name in names
            ],
        )
        if request.earlier:
            samples = samples.resuming(request.earlier)
        yield Grid(samples, entries, builds, _limits(exam.config))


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


def _check_out(request: Request, stack: contextlib.ExitStack) -> tuple[dict[Role, _Source], _Source]:
    """The sides that have a source, and the one that sets the exam: the base, unless it knows nothing of perfbot."""
    git = Git.containing(request.repository)
    head_revision = resolve_head(git, request.head)
    base_revision = None if isinstance(request.base, Peer | Itself) else resolve_base(git, request.base, head_revision)
    checkout = stack.enter_context(check_out(git, head_revision))
    label = "the working tree" if head_revision.working_tree else checkout.commit[:7]
    head_config = read_config(checkout.source, label)
    exam = None
    if request.exam:
        examiner = stack.enter_context(check_out(git, resolve_head(git, request.exam)))
        exam = _Source(examiner, read_config(examiner.source, examiner.commit[:7]) or Config())
    head = _Source(checkout, head_config or (exam.config if exam else Config()))
    if base_revision is None:
        return {"base": head, "head": head} if isinstance(request.base, Itself) else {"head": head}, exam or head
    checkout = stack.enter_context(check_out(git, base_revision))
    base_config = read_config(checkout.source, f"the base, {checkout.commit[:7]}")
    base = _Source(checkout, base_config or head.config)
    return {"base": base, "head": head}, exam or (head if head_config and not base_config else base)


def _rows(request: Request, exam: _Source, head: _Source) -> list[Row]:
    name = request.suite or exam.config.suite
    suite, own = load_suite(name, request.suite_root or exam.checkout.source), []
    if request.own_rows:
        head_suite = load_suite(head.config.suite if name == exam.config.suite else name, head.checkout.source)
        own = own_rows(suite, head_suite, head.checkout.source)
    chosen = {row.name for row in select_rows([*suite, *own], request.models)}
    rows = [row for row in suite if row.name in chosen] + [marked(row) for row in own if row.name in chosen]
    if len(rows) > MAX_ROWS:
        raise InputError(f"the suite has {len(rows)} rows, and the limit is {MAX_ROWS}")
    return [row.model_copy(update={"threads": request.threads or row.threads}) for row in rows]


def _plan(request: Request, sources: Mapping[Role, _Source], exam: Config, rows: Sequence[Row]) -> Plan:
    resolution = request.resolution or exam.resolution
    return Plan(
        base=Side(backend=request.base.backend)
        if isinstance(request.base, Peer)
        else _side(sources["base"], request.base_options),
        head=_side(sources["head"], request.head_options),
        suite=request.suite or exam.suite,
        models=list(request.models),
        rows=[
            PlannedRow(
                name=row.name, batch=row.batch, threads=row.threads, precision=row.precision, tolerance=tolerance(row)
            )
            for row in rows
        ],
        goal="ratio" if isinstance(request.base, Peer) else request.goal,
        explain=request.explain and not isinstance(request.base, Peer | Itself),
        profile=request.profile,
        resolution=resolution,
        shards=request.shards,
        seconds_per_shard=exam.time_budget or default_seconds(math.ceil(len(rows) / request.shards), resolution),
    )


def _side(source: _Source, overrides: dict[str, JsonValue]) -> Side:
    return Side(
        backend=source.config.backend,
        commit=source.checkout.commit,
        edited=source.checkout.edited,
        source_digest=source.checkout.digest,
        options=source.config.options,
        overrides=overrides,
    )


def _build(
    plan: Plan, sources: Mapping[Role, _Source], exam: Config, progress: Progress, request: Request
) -> tuple[dict[Role, Build], dict[Role, Failure]]:
    builds: dict[Role, Build] = {}
    failures: dict[Role, Failure] = {}
    alone = request.head_alone
    for role in ROLES:
        sandbox = request.sandboxes.get(role)
        if alone and role == "base":
            failures[role] = Failure(stage="build", message="it has no perfbot config")
            continue
        if not (source := sources.get(role)):
            builds[role] = own_build(plan.side(role).backend, allowed_environment(exam.pass_env), sandbox)
            continue
        if role == "head" and source is sources.get("base") and not alone:
            if failures:
                raise RunError(_build_failed(failures["base"]))
            builds[role] = builds["base"]
            continue
        progress.step(f"Building the {role}")
        try:
            builds[role] = build(source.checkout, _recipe(source.config, exam, sandbox))
        except SideFailed as failed:
            failures[role] = failed.failure
    return builds, failures


def _build_failed(failure: Failure) -> str:
    return f"the build failed: {failure.message}: {failure.log}"


def _recipe(own: Config, exam: Config, sandbox: Sandbox | None = None) -> Recipe:
    return Recipe(own.build, own.setup, exam.build_timeout, exam.pass_env, sandbox, own.backend)


def _limits(exam: Config) -> Limits:
    memory = exam.memory_limit_gb * 2**30 if exam.memory_limit_gb else usable_memory() * _MEMORY_SHARE
    return Limits(exam.compile_timeout, exam.run_timeout, int(memory))
