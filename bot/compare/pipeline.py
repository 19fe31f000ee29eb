"""The one pipeline: request -> checkouts -> plan -> builds -> samples. A series of races shares the first steps."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

from pydantic import JsonValue

from bench_suite.accuracy import tolerance
from bench_suite.cases import Case, build_case
from bench_suite.errors import SuiteError
from bench_suite.suites import MAX_ROWS, Row, bundled_suites, load_suite, select_rows
from bench_suite.values import MAX_NAME
from bot.builds.checkout import Checkout, check_out
from bot.builds.environments import Build, Recipe, build, own_build
from bot.builds.revisions import resolve_base, resolve_head
from bot.compare.progress import Progress
from bot.compare.request import UNSUPERVISED, Itself, Peer, Request, Supervision, whose_config
from bot.core.config import Config, read_config, refuse_misplaced_keys
from bot.core.errors import InputError, RunError
from bot.core.plan import ADDED_SUFFIX, ROLES, Plan, PlannedRow, Role, Side
from bot.core.samples import MAX_POINTERS, BuildRecord, Failure, RowSamples, Samples
from bot.judge.added_rows import added_rows, changed_rows, marked
from bot.judge.schedule import default_seconds
from bot.measure.client import Limits
from bot.measure.race import CompileCaches, Entry, RaceSetup, race
from bot.report.peers import PEER_TITLES
from bot.system.cache import trim_cache
from bot.system.environment import allowed_environment
from bot.system.git import Git
from bot.system.machine import describe_machine, usable_memory
from bot.system.processes import SideFailed
from bot.system.sandbox import Sandbox

_MEMORY_SHARE = 0.45  # two workers are alive at once


@dataclass(frozen=True)
class _Source:
    checkout: Checkout
    config: Config


def measure(request: Request, progress: Progress, supervision: Supervision = UNSUPERVISED) -> Samples:
    """Bad input raises InputError or SuiteError before anything is built. A side that fails is a result."""
    start = time.monotonic()
    with _set_up(request, progress, supervision) as setup, CompileCaches() as caches:
        samples = race(setup, progress.measuring, caches)
    return samples.model_copy(update={"seconds": time.monotonic() - start})


@contextlib.contextmanager
def _set_up(request: Request, progress: Progress, supervision: Supervision = UNSUPERVISED) -> Iterator[RaceSetup]:
    machine = describe_machine()
    with contextlib.ExitStack() as stack:
        progress.step("Checking out")
        sources, governing = _check_out_sides(request, stack)
        pointers = _lfs_pointers(sources)
        rows = _choose_rows(request, governing, sources["head"])
        plan = _make_plan(request, sources, governing.config, rows)
        names = [row.name for row in plan.rows_of(request.shard)]
        if not names:
            raise InputError(f"shard {request.shard}/{request.shards} is empty: there are only {len(rows)} rows")
        if governing is sources["head"] or any(name.endswith(ADDED_SUFFIX) for name in names):
            supervision.before_added_rows()
        runnable = [row for row in rows if row.name in names and row.threads <= machine.cores]
        cases = prepare_cases(runnable, progress)
        _check_heads_suite(request, sources, progress, supervision)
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
        yield RaceSetup(samples, entries, builds, _limits(governing.config))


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


def _lfs_pointers(sources: Mapping[Role, _Source]) -> list[str]:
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
    sources: Mapping[Role, _Source],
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
    with _set_up(replace(request, base=Peer(peers[0])), progress) as setup, CompileCaches() as caches:
        for peer in peers:
            base = own_build(peer, setup.builds["base"].environment)
            plan = setup.samples.plan.model_copy(update={"base": Side(backend=peer)})
            records = setup.samples.builds | {"base": BuildRecord(dependencies=dict(base.dependencies))}
            samples = setup.samples.model_copy(update={"plan": plan, "builds": records})
            against = replace(setup, samples=samples, builds={**setup.builds, "base": base})
            samples = race(against, progress.measuring, caches, keep=() if peer == peers[-1] else ("head",))
            for name in setup.entries:
                caches.drop(name, "base")
            races.append(samples.model_copy(update={"seconds": time.monotonic() - start}))
            start = time.monotonic()
    return races


def race_itself(request: Request, seconds: float, progress: Progress) -> list[Samples]:
    """Unchanged, and slowed by the resolution, by turns: once each, and then until the time is up."""
    races: list[Samples] = []
    with _set_up(replace(request, base=Itself()), progress) as setup, CompileCaches() as caches:
        plan, end = setup.samples.plan, time.monotonic() + seconds
        slowed = plan.model_copy(update={"head": plan.head.model_copy(update={"planted": plan.resolution})})
        for chosen in itertools.cycle((plan, slowed)):
            if len(races) >= 2 and (
                time.monotonic() > end or all(row.failures or row.skipped for row in races[0].rows)
            ):
                break
            progress.step(f"Race {len(races) + 1}: {'a planted slowdown' if chosen is slowed else 'unchanged'}")
            samples = setup.samples.model_copy(update={"plan": chosen})
            races.append(race(replace(setup, samples=samples), progress.measuring, caches, keep=ROLES))
    return races


def _check_out_sides(request: Request, stack: contextlib.ExitStack) -> tuple[dict[Role, _Source], _Source]:
    """The sides that have a source, and the source whose config and suite count."""
    git = Git.containing(request.repository)
    head_revision = resolve_head(git, request.head)
    base_revision = None if isinstance(request.base, Peer | Itself) else resolve_base(git, request.base, head_revision)
    checkout = stack.enter_context(check_out(git, head_revision))
    label = "the working tree" if head_revision.working_tree else checkout.commit[:7]
    head_config = read_config(checkout.source, label)
    governing = None
    if request.config_from:
        named = stack.enter_context(check_out(git, resolve_head(git, request.config_from)))
        governing = _Source(named, read_config(named.source, named.commit[:7]) or Config())
    head = _Source(checkout, head_config or (governing.config if governing else Config()))
    if base_revision is None:
        return {"base": head, "head": head} if isinstance(request.base, Itself) else {"head": head}, governing or head
    checkout = stack.enter_context(check_out(git, base_revision))
    base_config = read_config(checkout.source, f"the base, {checkout.commit[:7]}")
    sources: dict[Role, _Source] = {"base": _Source(checkout, base_config or head.config), "head": head}
    return sources, governing or sources[whose_config({"base": base_config, "head": head_config}.get)]


def _choose_rows(request: Request, governing: _Source, head: _Source) -> list[Row]:
    name = request.suite or governing.config.suite
    suite, added = load_suite(name, request.suite_root or governing.checkout.source), []
    head_name = head.config.suite if name == governing.config.suite else name
    if request.added_rows:
        head_suite = load_suite(head_name, head.checkout.source)
        refuse_misplaced_keys(head.config, head_suite)
        added = added_rows(suite, head_suite, head.checkout.source)
    elif request.head is None:
        with contextlib.suppress(SuiteError):  # for `_check_heads_suite` to judge
            head_suite = suite if request.suite_root else load_suite(head_name, head.checkout.source)
            refuse_misplaced_keys(head.config, head_suite)
    chosen = {row.name for row in select_rows([*suite, *added], request.models)}
    rows = [row for row in suite if row.name in chosen] + [marked(row) for row in added if row.name in chosen]
    if len(rows) > MAX_ROWS:
        raise InputError(f"the suite has {len(rows)} rows, and the limit is {MAX_ROWS}")
    return [row.model_copy(update={"threads": request.threads or row.threads}) for row in rows]


def _check_heads_suite(
    request: Request, sources: Mapping[Role, _Source], progress: Progress, supervision: Supervision
) -> None:
    """The base's suite is the one that runs, but a head that breaks its own would break every later comparison."""
    base, head = sources.get("base"), sources["head"]
    if not base or (request.config_from and not request.added_rows) or base.checkout.digest == head.checkout.digest:
        return
    suites = [] if request.added_rows else [(base.config.suite, head.config.suite)]  # its added rows are run
    find_rows = added_rows if request.added_rows else changed_rows
    for old, new in (*suites, (base.config.nightly_suite, head.config.nightly_suite)):
        if new in bundled_suites():
            continue
        try:
            old_rows = load_suite(old, base.checkout.source)
        except SuiteError:
            continue  # then the head didn't break it
        try:
            if rows := find_rows(old_rows, load_suite(new, head.checkout.source), head.checkout.source):
                supervision.before_added_rows()
            chosen = [row for row in rows if any(fnmatchcase(row.name, each) for each in request.models or ["*"])]
            prepare_cases(chosen, progress)
        except SuiteError as error:
            cause = str(error).replace(f"{head.checkout.source}/", "")
            raise SuiteError(f"the head breaks the suite: {cause}") from error


def _make_plan(request: Request, sources: Mapping[Role, _Source], config: Config, rows: Sequence[Row]) -> Plan:
    resolution = request.resolution or config.resolution
    return Plan(
        base=Side(backend=request.base.backend)
        if isinstance(request.base, Peer)
        else _side(sources["base"], request.base_options),
        head=_side(sources["head"], request.head_options),
        merged=list(request.merged),
        suite=request.suite or config.suite,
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
        seconds_per_shard=config.time_budget or default_seconds(math.ceil(len(rows) / request.shards), resolution),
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
