"""Runs that ask for race after race: nights and bisects.

Their logic runs on the server. Each race is a part for any worker, so a pull request waits for one race at most.
"""

import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from bench_suite.cache import content_key
from bench_suite.errors import SuiteError
from bot.compare.progress import Progress
from bot.compare.request import Peer, Request
from bot.core.errors import InputError, RunError
from bot.core.plan import Role
from bot.core.samples import Samples
from bot.github.jobs import Job
from bot.github.outcomes import cause_of
from bot.nightly import wording
from bot.nightly.bisect import Bisection, bisect
from bot.nightly.dashboard.site import write_site
from bot.nightly.night import join, record
from bot.nightly.plan import plan_night, unplanned_night
from bot.nightly.racer import RACE_ERRORS, Racer
from bot.nightly.races import measure_night
from bot.nightly.records import Results, Run
from bot.nightly.state import State
from bot.nightly.storage import Folder
from bot.report.page import one_line
from bot.service.context import DEFAULT_BRANCH, Context
from bot.service.db.database import Part, StoredRun
from bot.service.db.queues import Priority
from bot.service.worker.task import Task
from bot.system.git import Git
from bot.system.sandbox import TRUSTED

_log = logging.getLogger(__name__)


def start_night(context: Context, repository: str, key: str) -> None:
    if context.store.active_runs_of(repository, None):
        _log.warning("The last nightly run of %s has not ended, so this one is left out", repository)
        return
    stored = context.store.begin_run(key, repository, None, time.time())
    if stored.state != "planning":
        return
    try:
        git = context.updated_clone(repository)
        sha = git.run("rev-parse", DEFAULT_BRANCH)
    except RACE_ERRORS as error:  # the clone has an older commit, which would look like a night with nothing to do
        _log.warning("The nightly run of %s can't fetch: %s", repository, error)
        cause = one_line(cause_of(error))
        context.store.update_run(stored.id, state="done", headline=f"Not measured: {cause}")
        _record_failure(context, repository, f"The repository could not be fetched: {cause}")
        return
    try:
        night = stored.night if stored.plan else plan_night(_nightly_racer(git, sha), _state(context, repository), sha)
    except RACE_ERRORS as error:  # its end records the failure
        _log.warning("The nightly run of %s can't be planned: %s", repository, error)
        night = unplanned_night(git, sha, error)
    context.store.update_run(stored.id, plan=night.model_dump_json())
    for shard in night.shards:
        context.add_part("search", f"run.{stored.id}.night{shard}", stored.id, shard, Priority.NIGHT)
    context.store.update_run(stored.id, state="active")


def finish_night(context: Context, stored: StoredRun, parts: Sequence[Part]) -> str:
    """Gives its headline. If it is repeated, no row is due any more, and the results are dropped."""
    git, state = context.clone(stored.repository), _state(context, stored.repository)
    night = stored.night if stored.plan else unplanned_night(git, DEFAULT_BRANCH, "the night could not be planned")
    shards = [Results.model_validate_json(context.store.result(part.id)) for part in parts if not part.failure]
    run = join(git, night, shards, [part.failure for part in parts if part.failure], night.recorded_rows(state))
    _record(context, stored.repository, run, state)
    return wording.night_headline(run)


def draw_dashboard(context: Context, repository: str) -> None:
    if (history := _history(context, repository)).path.is_dir():
        write_site(history, context.settings.sites / repository)


def _record_failure(context: Context, repository: str, cause: str) -> None:
    """At the last commit that is known. Otherwise the dashboard would go on showing that night's verdict."""
    if last := deque(_history(context, repository).runs(_log.warning), maxlen=1):
        try:
            _record(context, repository, Run(commit=last[0].commit, errors=[cause]), _state(context, repository))
        except RACE_ERRORS as error:  # what stopped the fetch may stop the issues too; the run is stored all the same
            _log.warning("The failed night of %s was not fully recorded: %s", repository, error)


def _record(context: Context, repository: str, run: Run, state: State) -> None:
    try:
        record(run, state, _history(context, repository), context.clone(repository), context.app.client(repository))
    finally:
        draw_dashboard(context, repository)


def _nightly_racer(git: Git, sha: str) -> Racer:
    return Racer.under(sha, Request(git.root), Progress(_log.debug), nightly=True)


def _history(context: Context, repository: str) -> Folder:
    return Folder(context.settings.data / "history" / repository)


def _state(context: Context, repository: str) -> State:
    return State.after(_history(context, repository).runs(_log.warning))


class _Stopped(Exception):
    """Not one of the errors that a night notes before it goes on."""


def search(context: Context, part: str) -> None:
    stored = context.store.run(context.store.part(part).run)
    try:
        result = _bisect(context, stored, part) if stored.pull else _measure_night(context, stored, part)
        context.update_part(part, done=True, result=result.model_dump_json())
    except _Stopped:
        pass
    except Exception as error:
        context.update_part(part, done=True, error=one_line(cause_of(error)))


def _bisect(context: Context, stored: StoredRun, part: str) -> Bisection:
    job = stored.job
    git = context.updated_clone(stored.repository, job.base, job.head)
    # The base is checked out here, outside the sandbox, for its config.
    if not git.run("for-each-ref", "--count=1", "--contains", job.base, "refs/remotes", "refs/tags"):
        raise InputError(f"the base of a bisect must be on a branch or a tag, and {job.base[:7]} is not")
    racer = Racer.under(job.base, Request(git.root, **job.choices()), Progress(_log.debug), nightly=False)
    racer = _on_workers(racer, context, stored, part, lambda _: owner_of_head(job), Priority.BISECT)
    return bisect(racer, git.run("merge-base", job.base, job.head), job.head, None)


def _measure_night(context: Context, stored: StoredRun, part: str) -> Results:
    night = stored.night.shard(context.store.part(part).shard or 1)

    def owner_of(side: object) -> str:
        """A search for a culprit builds commits from inside merged pull requests, which nobody may have read."""
        return TRUSTED if side in night.tips else f"night-{stored.id}"

    racer = _nightly_racer(context.clone(stored.repository), night.commit.sha)
    return measure_night(_on_workers(racer, context, stored, part, owner_of, Priority.NIGHT), night)


def _on_workers(
    racer: Racer, context: Context, run: StoredRun, part: str, owner_of: Callable[[object], str], priority: Priority
) -> Racer:
    """`owner_of` says whose code a side is. After a restart, the same races in the same order find their results."""
    store, count = context.store, itertools.count(1)  # a race that is asked for twice must be measured twice

    def measure(request: Request, _: Progress) -> Samples:
        owners: dict[Role, str] = {"base": owner_of(request.base), "head": owner_of(request.head)}
        task = Task(repository=run.repository, request=replace(request, repository=Path()), owners=owners)
        race = f"{part}.{next(count):03}.{content_key(task.model_dump_json())[:8]}"
        context.add_part("measure", race, run.id, None, priority, task.model_dump_json())
        context.queues.wait_for(race)
        if store.run(run.id).stopped:
            raise _Stopped
        if (ended := store.part(race)).failure:
            raise (SuiteError if ended.error_kind == "suite" else RunError)(ended.failure)
        return Samples.model_validate_json(store.result(race))

    def measure_peers(request: Request, peers: Sequence[str], progress: Progress) -> list[Samples]:
        return [measure(replace(request, base=Peer(peer)), progress) for peer in peers]

    return replace(racer, measure=measure, measure_peers=measure_peers)


def owner_of_head(job: Job) -> str:
    return f"pull-{job.target.pull}"
