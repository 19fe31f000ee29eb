"""From an event to a job, or to the reason why there is nothing to measure. Nothing here writes to GitHub."""

import contextlib
import time
from collections.abc import Sequence
from difflib import get_close_matches

from bench_suite.errors import SuiteError
from bench_suite.suites import Row, bundled_suites, select_rows
from bot.config import Config
from bot.errors import InputError, RunError
from bot.github import outcomes
from bot.github.client import Client, Pull
from bot.github.commands import VERBS, Benchmark
from bot.github.events import Changed, Commented, Queued
from bot.github.exams import config_at, is_ignored, rows_at
from bot.github.jobs import Job, Run, Ticket, count_shards
from bot.github.outcomes import Outcome

MERGE_POLL_SECONDS = 3.0
_MERGE_POLLS = 40


def ticket_for(event: Changed | Queued, run: Run) -> Ticket:
    return Ticket(run=run, pull=event.pull, sha=event.sha, queued=isinstance(event, Queued))


def plan_event(github: Client, event: Changed | Queued, run: Run) -> Job | Outcome:
    ticket = ticket_for(event, run)
    sides = (event.base, event.sha) if isinstance(event, Queued) else _merge_sides(github, ticket)
    if isinstance(sides, Outcome):
        return sides
    config = config_at(github, sides[0])
    if config and (paths := github.changed_paths(*sides)) is not None and is_ignored(paths, config):
        return outcomes.IGNORED
    return plan_sides(github, ticket, *sides, Benchmark())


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
        if not (base := github.commit(f"refs/heads/{pull.base_branch}")):
            raise InputError(f"the branch {pull.base_branch} is gone")
        return plan_sides(github, aside, base, pull.sha, command)
    sides = _merge_sides(github, ticket)
    if isinstance(sides, Outcome):
        return sides
    job = plan_sides(github, ticket, *sides, command)
    config = _exam(github, *sides)[1]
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


def base_of_merge(github: Client, pull: Pull, merge: str, sha: str) -> str | None:
    """Its first parent, if `merge` really joins `sha` to the base branch. A pull request's own `base.sha` lags."""
    match github.parents(merge):
        case [base, head] if head == sha and github.is_ancestor(base, f"refs/heads/{pull.base_branch}"):
            return base
    return None


def _merge_sides(github: Client, ticket: Ticket) -> tuple[str, str] | Outcome:
    for _ in range(_MERGE_POLLS):
        pull = github.pull(ticket.pull)  # asking is what makes GitHub refresh the merge
        if not pull.is_open:
            return outcomes.CLOSED
        if pull.sha != ticket.sha:
            return outcomes.SUPERSEDED
        if pull.mergeable is False:
            return outcomes.conflict(pull.base_branch)
        if pull.mergeable and pull.merge and (base := base_of_merge(github, pull, pull.merge, ticket.sha)):
            return base, pull.merge
        time.sleep(MERGE_POLL_SECONDS)
    raise RunError("GitHub did not finish merging the pull request into its base")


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
