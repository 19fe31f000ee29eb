"""From a request to the sources of both sides, the rows and the plan."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from pydantic import JsonValue

from bench_suite.accuracy import tolerance
from bench_suite.errors import SuiteError
from bench_suite.suites import MAX_ROWS, Row, bundled_suites, load_suite, select_rows
from bot.builds.checkout import Checkout, check_out
from bot.builds.revisions import resolve_base, resolve_head
from bot.compare.request import Itself, Peer, Request, whose_config
from bot.core.config import Config, read_config, refuse_misplaced_keys
from bot.core.errors import InputError
from bot.core.plan import Plan, PlannedRow, Role, Side
from bot.judge.added_rows import added_rows, changed_rows, marked
from bot.judge.schedule import default_seconds
from bot.system.git import Git


@dataclass(frozen=True)
class Source:
    checkout: Checkout
    config: Config


def check_out_sides(request: Request, stack: contextlib.ExitStack) -> tuple[dict[Role, Source], Source]:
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
        governing = Source(named, read_config(named.source, named.commit[:7]) or Config())
    head = Source(checkout, head_config or (governing.config if governing else Config()))
    if base_revision is None:
        return {"base": head, "head": head} if isinstance(request.base, Itself) else {"head": head}, governing or head
    checkout = stack.enter_context(check_out(git, base_revision))
    base_config = read_config(checkout.source, f"the base, {checkout.commit[:7]}")
    sources: dict[Role, Source] = {"base": Source(checkout, base_config or head.config), "head": head}
    return sources, governing or sources[whose_config({"base": base_config, "head": head_config}.get)]


def choose_rows(request: Request, governing: Source, head: Source) -> list[Row]:
    name = request.suite or governing.config.suite
    suite, added = load_suite(name, request.suite_root or governing.checkout.source), []
    head_name = head.config.suite if name == governing.config.suite else name
    if request.added_rows:
        head_suite = load_suite(head_name, head.checkout.source)
        refuse_misplaced_keys(head.config, head_suite)
        added = added_rows(suite, head_suite, head.checkout.source)
    elif request.head is None:
        with contextlib.suppress(SuiteError):  # for `check_heads_suite` to judge
            refuse_misplaced_keys(
                head.config, suite if request.suite_root else load_suite(head_name, head.checkout.source)
            )
    chosen = {row.name for row in select_rows([*suite, *added], request.models)}
    rows = [row for row in suite if row.name in chosen] + [marked(row) for row in added if row.name in chosen]
    if len(rows) > MAX_ROWS:
        raise InputError(f"the suite has {len(rows)} rows, and the limit is {MAX_ROWS}")
    return [row.model_copy(update={"threads": request.threads or row.threads}) for row in rows]


def check_heads_suite(
    request: Request, sources: Mapping[Role, Source], prepare: Callable[[Sequence[Row]], object]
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
                request.before_added_rows()
            prepare([row for row in rows if any(fnmatchcase(row.name, each) for each in request.models or ["*"])])
        except SuiteError as error:
            cause = str(error).replace(f"{head.checkout.source}/", "")
            raise SuiteError(f"the head breaks the suite: {cause}") from error


def make_plan(request: Request, sources: Mapping[Role, Source], config: Config, rows: Sequence[Row]) -> Plan:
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


def _side(source: Source, overrides: dict[str, JsonValue]) -> Side:
    return Side(
        backend=source.config.backend,
        commit=source.checkout.commit,
        edited=source.checkout.edited,
        source_digest=source.checkout.digest,
        options=source.config.options,
        overrides=overrides,
    )
