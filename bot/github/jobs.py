"""From an event to a job, or to the reason why there is nothing to measure. Nothing here writes to GitHub.

Configs and suites are read through the API, so that a step with a write token checks nothing out.
"""

import contextlib
import posixpath
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, with_config

from bench_suite.errors import SuiteError, suggest
from bench_suite.suites import Row, bundled_suites, load_suite, select_rows
from bench_suite.toml_files import parse_toml
from bot.compare.request import Choices, Request, count_shards, whose_config
from bot.core.config import CONFIG_PATH, Config
from bot.core.errors import InputError
from bot.core.plan import ALIASED, Items, Record, Sha
from bot.github import outcomes
from bot.github.api.client import Client, Pull
from bot.github.api.events import Changed, Commented, Queued
from bot.github.command_parser import VERBS, Benchmark
from bot.github.outcomes import Outcome


class Attempt(Record):
    """One attempt at a job: a workflow run under Actions, or a run of the service."""

    id: int
    url: str  # of its log; it differs from attempt to attempt
    started: int  # seconds on GitHub's clock

    @property
    def link(self) -> str:
        """For the status, which can hold nothing else that says who set it."""
        return f"{self.url}?run={self.id}&started={self.started}"

    @classmethod
    def from_link(cls, link: str) -> "Attempt | None":
        found = re.fullmatch(r"(.+)\?run=(\d+)&started=(\d+)", link)
        return cls(url=found[1], id=int(found[2]), started=int(found[3])) if found else None

    def is_newer_than(self, other: "Attempt") -> bool:
        return self.url != other.url and (self.started, self.id) > (other.started, other.id)


CancelRun = Callable[[Attempt], None]


class ReportTarget(Record):
    """Where a run's result belongs."""

    model_config = ALIASED

    run: Attempt
    pull: int
    sha: Sha  # the pull request's head, or its entry in the merge queue
    queued: bool = False
    # The comment that asked for a non-gating run, which gets a reply and leaves the status alone.
    reply_to: Annotated[int | None, Field(alias="aside")] = None


@with_config(ALIASED)
@dataclass(frozen=True, kw_only=True)
class Job(Choices):
    """It travels between machines as JSON. The config has filled in what the command left open."""

    target: Annotated[ReportTarget, Field(alias="ticket")]
    base: Sha
    head: Sha
    # If any, what to merge for the head: the base, the layer below in a stack, which the base gets too, and the head.
    merged: Items[Sha] = field(default_factory=list)
    alone: bool  # the base knows nothing of perfbot
    suite: str = field()  # which drops the inherited default
    resolution: float = field()
    shards: int
    runner: str
    bisect: bool = False  # search the commits from where the head left the base

    @property
    def is_stacked(self) -> bool:
        return len(self.merged) > 2

    @property
    def commits(self) -> list[str]:
        return self.merged or [self.base, self.head]

    def suite_rows(self, github: Client) -> list[Row]:
        return _rows_at(github, self.head if self.alone else self.base, self.suite, self.suite)

    def request(self, shard: int, repository: Path = Path()) -> Request:
        return Request(
            repository,
            base=self.base,
            head=self.head,
            merged=self.merged,
            config_from=self.base if self.is_stacked and not self.alone else None,  # not from the layer below
            shard=shard,
            shards=self.shards,
            added_rows=True,
            head_alone=self.alone,
            **self.choices(),
        )


JOB_JSON = TypeAdapter(Job)


def target_for(event: Changed | Queued, run: Attempt) -> ReportTarget:
    return ReportTarget(run=run, pull=event.pull, sha=event.sha, queued=isinstance(event, Queued))


def plan_event(github: Client, event: Changed | Queued, run: Attempt) -> Job | Outcome:
    target = target_for(event, run)
    pull = github.pull(event.pull)
    if isinstance(event, Queued):
        # An entry is compared with its target branch, and not with the entry ahead of it.
        base = github.merge_base(f"refs/heads/{pull.target_branch}", event.base)
        if _is_ignored(github, base, base, event.sha):
            return outcomes.IGNORED
        return plan_sides(github, target, base, event.sha, Benchmark())
    if not pull.is_open:
        return outcomes.CLOSED
    if pull.sha != target.sha:
        return outcomes.SUPERSEDED
    merged = _to_merge(github, pull)
    if _is_ignored(github, merged[0], *merged[-2:]):
        return outcomes.IGNORED
    return plan_merge(github, target, merged, Benchmark())


def plan_command(github: Client, event: Commented, command: Benchmark, run: Attempt) -> Job | Outcome:
    pull = github.pull(event.pull)
    if command.sha not in (None, pull.sha):
        raise InputError(f"a head SHA must be this pull request's head, in full: {pull.sha}")
    target = ReportTarget(run=run, pull=event.pull, sha=pull.sha)
    non_gating = target.model_copy(update={"reply_to": event.comment_id})
    if not pull.is_open:
        return outcomes.CLOSED
    if command.base and command.base.lower() != pull.base_branch.lower():
        if not (base := github.commit(command.base)):
            raise InputError(
                f"unknown base {command.base!r}; valid: a branch such as {pull.base_branch}, a tag or a SHA"
            )
        return plan_sides(github, non_gating, base, pull.sha, command)
    if command.bisect:
        return plan_sides(github, non_gating, _tip(github, pull.target_branch), pull.sha, command)
    job = plan_merge(github, target, _to_merge(github, pull), command)
    config = _governing_config(github, job.base, job.head)[1]
    as_configured = job.suite == config.suite and job.resolution <= config.resolution
    if as_configured and not (job.models or job.base_options or job.head_options):
        return job
    return replace(job, target=non_gating)


def plan_sides(github: Client, target: ReportTarget, base: str, head: str, command: Benchmark) -> Job:
    config_from, config = _governing_config(github, base, head)
    known = {name.lower(): name for name in (*bundled_suites(), config.suite)}
    suite = known.get(command.suite.lower(), command.suite) if command.suite else config.suite
    rows = _rows_at(github, config_from, suite, config.suite)
    models = []
    if command.models:
        head_rows = []
        with contextlib.suppress(SuiteError):  # the run will report a broken suite
            head_rows = _rows_at(github, head, suite, config.suite)
        models = _matching([*rows, *head_rows], command.models)
        rows = [row for row in rows if row.name in models]
    return Job(
        target=target,
        base=base,
        head=head,
        alone=config_from != base and not target.reply_to,
        shards=count_shards(len(rows), config.rows_per_shard),
        runner=config.runner,
        bisect=command.bisect,
        **replace(command, suite=suite, models=models, resolution=command.resolution or config.resolution).choices(),
    )


def plan_merge(github: Client, target: ReportTarget, merged: list[str], command: Benchmark) -> Job:
    return replace(plan_sides(github, target, merged[0], merged[-1], command), merged=merged)


def _to_merge(github: Client, pull: Pull) -> list[str]:
    """A pull request's own `base.sha` lags behind its branch."""
    return [*(_tip(github, branch) for branch in pull.branches_under), pull.sha]


def _tip(github: Client, branch: str) -> str:
    if not (tip := github.commit(f"refs/heads/{branch}")):
        raise InputError(f"the branch {branch} is gone")
    return tip


def _is_ignored(github: Client, config_from: str, base: str, head: str) -> bool:
    config = config_at(github, config_from)
    if not config or (own := github.changed_paths(base, head)) is None:
        return False
    paths = [*own, *own.values()]
    if not _are_ignored(paths, config):
        return False
    # A merge takes an edit to wherever the base has moved its file.
    theirs = github.changed_paths(head, base)
    return theirs is not None and _are_ignored([new for new, old in theirs.items() if old in paths], config)


def _governing_config(github: Client, base: str, head: str) -> tuple[str, Config]:
    """The commit whose config and suite count, and that config."""
    commits, config_of = {"base": base, "head": head}, cache(partial(config_at, github))
    commit = commits[whose_config(lambda role: config_of(commits[role]))]
    return commit, config_of(commit) or Config()


def _matching(rows: Sequence[Row], patterns: Sequence[str]) -> list[str]:
    """Names as the suite spells them, however the patterns do."""
    folded = {row.name.lower(): row.model_copy(update={"name": row.name.lower()}) for row in rows}
    first = patterns[0].lower()
    meant = next(iter(get_close_matches(first, [*folded, *VERBS], n=1)), "")
    if first.isalpha() and meant in VERBS and meant not in folded:
        raise InputError(f"no model matches {first!r}; did you mean /benchmark {meant}?")
    chosen = {row.name for row in select_rows(list(folded.values()), [pattern.lower() for pattern in patterns])}
    return list(dict.fromkeys(row.name for row in rows if row.name.lower() in chosen))


def config_at(github: Client, revision: str) -> Config | None:
    data = github.file(revision, str(CONFIG_PATH))
    return None if data is None else parse_toml(data, Config, f"{CONFIG_PATH} of {revision}")


def _rows_at(github: Client, commit: str, suite: str, configured: str) -> list[Row]:
    """For their names and tolerances; the files that they name are not fetched."""
    if suite in bundled_suites():
        return load_suite(suite, Path())
    path = posixpath.normpath(suite)
    data = None if path.startswith(("/", "..")) else github.file(commit, path)
    if data is None:
        valid = dict.fromkeys([configured, *bundled_suites()])
        raise SuiteError(f"suite {suite!r} is neither bundled nor a file of {commit[:7]}; {suggest(suite, valid)}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite.toml").write_bytes(data)
        try:
            return load_suite("suite.toml", Path(folder))
        except SuiteError as error:
            raise SuiteError(str(error).replace(f"{folder}/suite.toml", suite)) from error


def _are_ignored(paths: Sequence[str], config: Config) -> bool:
    """`*` crosses folders. The config and the suite always count, as an edit to them may add rows."""
    patterns = [f"{pattern}*" if pattern.endswith("/") else pattern for pattern in config.ignore_paths]
    return all(
        path not in (str(CONFIG_PATH), posixpath.normpath(config.suite))
        and any(fnmatchcase(path, pattern) or fnmatchcase(f"/{path}", pattern) for pattern in patterns)
        for path in paths
    )
