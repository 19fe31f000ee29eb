"""From an event to a job, or to the reason why there is nothing to measure. Nothing here writes to GitHub."""

import contextlib
from collections.abc import Sequence
from difflib import get_close_matches

from bench_suite.errors import SuiteError
from bench_suite.suites import Row, bundled_suites, select_rows
from bot.core.config import Config
from bot.core.errors import InputError
from bot.github import outcomes
from bot.github.api.client import Client, Pull
from bot.github.api.events import Changed, Commented, Queued
from bot.github.base_config import config_at, is_ignored, rows_at
from bot.github.command_parser import VERBS, Benchmark
from bot.github.jobs import Job, Run, Ticket, count_shards
from bot.github.merges import queue_base
from bot.github.outcomes import Outcome


def ticket_for(event: Changed | Queued, run: Run) -> Ticket:
    return Ticket(run=run, pull=event.pull, sha=event.sha, queued=isinstance(event, Queued))


def plan_event(github: Client, event: Changed | Queued, run: Run) -> Job | Outcome:
    ticket = ticket_for(event, run)
    pull = github.pull(event.pull)
    if isinstance(event, Queued):
        base = queue_base(github, event, pull.target_branch)
        if _is_ignored(github, base, base, event.sha):
            return outcomes.IGNORED
        return plan_sides(github, ticket, base, event.sha, Benchmark())
    if not pull.is_open:
        return outcomes.CLOSED
    if pull.sha != ticket.sha:
        return outcomes.SUPERSEDED
    merged = _to_merge(github, pull)
    if _is_ignored(github, merged[0], *merged[-2:]):
        return outcomes.IGNORED
    return plan_merge(github, ticket, merged, Benchmark())


def plan_command(github: Client, event: Commented, command: Benchmark, run: Run) -> Job | Outcome:
    pull = github.pull(event.pull)
    if command.sha not in (None, pull.sha):
        raise InputError(f"a head SHA must be this pull request's head, in full: {pull.sha}")
    ticket = Ticket(run=run, pull=event.pull, sha=pull.sha)
    aside = ticket.model_copy(update={"aside": event.comment_id})
    if not pull.is_open:
        return outcomes.CLOSED
    if command.base and command.base.lower() != pull.base_branch.lower():
        if not (base := github.commit(command.base)):
            raise InputError(
                f"unknown base {command.base!r}; valid: a branch such as {pull.base_branch}, a tag or a SHA"
            )
        return plan_sides(github, aside, base, pull.sha, command)
    if command.bisect:
        return plan_sides(github, aside, _tip(github, pull.target_branch), pull.sha, command)
    job = plan_merge(github, ticket, _to_merge(github, pull), command)
    config = _exam(github, job.base, job.head)[1]
    as_configured = job.suite == config.suite and job.resolution <= config.resolution
    if as_configured and not (job.models or job.base_options or job.head_options):
        return job
    return job.model_copy(update={"ticket": aside})


def plan_sides(github: Client, ticket: Ticket, base: str, head: str, command: Benchmark) -> Job:
    setter, config = _exam(github, base, head)
    known = {name.lower(): name for name in (*bundled_suites(), config.suite)}
    suite = known.get(command.suite.lower(), command.suite) if command.suite else config.suite
    rows = rows_at(github, setter, suite, config.suite)
    models = []
    if command.models:
        head_rows = []
        with contextlib.suppress(SuiteError):  # the run will report a broken suite
            head_rows = rows_at(github, head, suite, config.suite)
        models = _matching([*rows, *head_rows], command.models)
        rows = [row for row in rows if row.name in models]
    return Job(
        ticket=ticket,
        base=base,
        head=head,
        alone=setter != base and not ticket.aside,
        suite=suite,
        models=models,
        resolution=command.resolution or config.resolution,
        base_options=command.base_options,
        head_options=command.head_options,
        shards=count_shards(len(rows), config.rows_per_shard),
        runner=config.runner,
        bisect=command.bisect,
    )


def plan_merge(github: Client, ticket: Ticket, merged: list[str], command: Benchmark) -> Job:
    return plan_sides(github, ticket, merged[0], merged[-1], command).model_copy(update={"merged": merged})


def _to_merge(github: Client, pull: Pull) -> list[str]:
    """A pull request's own `base.sha` lags behind its branch."""
    return [*(_tip(github, branch) for branch in pull.branches_under), pull.sha]


def _tip(github: Client, branch: str) -> str:
    if not (tip := github.commit(f"refs/heads/{branch}")):
        raise InputError(f"the branch {branch} is gone")
    return tip


def _is_ignored(github: Client, exam: str, base: str, head: str) -> bool:
    config = config_at(github, exam)
    if not config or (own := github.changed_paths(base, head)) is None:
        return False
    paths = [*own, *own.values()]
    if not is_ignored(paths, config):
        return False
    # A merge takes an edit to wherever the base has moved its file.
    theirs = github.changed_paths(head, base)
    return theirs is not None and is_ignored([new for new, old in theirs.items() if old in paths], config)


def _exam(github: Client, base: str, head: str) -> tuple[str, Config]:
    """The commit that sets the exam, and its config: the base, unless only the head has a config."""
    for commit in (base, head):
        if config := config_at(github, commit):
            return commit, config
    return base, Config()


def _matching(rows: Sequence[Row], patterns: Sequence[str]) -> list[str]:
    """Names as the suite spells them, however the patterns do."""
    folded = {row.name.lower(): row.model_copy(update={"name": row.name.lower()}) for row in rows}
    first = patterns[0].lower()
    meant = next(iter(get_close_matches(first, [*folded, *VERBS], n=1)), "")
    if first.isalpha() and meant in VERBS and meant not in folded:
        raise InputError(f"no model matches {first!r}; did you mean /benchmark {meant}?")
    chosen = {row.name for row in select_rows(list(folded.values()), [pattern.lower() for pattern in patterns])}
    return list(dict.fromkeys(row.name for row in rows if row.name.lower() in chosen))
