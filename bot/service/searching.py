"""Bisects and nights. Their logic runs on the server, and each race is a part that any worker can measure.

So a pull request waits for one race at most. After a restart a search begins again, and finds its races' results.
"""

import itertools
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench_suite.cache import content_key
from bench_suite.errors import SuiteError
from bot.builds.git import Git
from bot.errors import InputError, RunError
from bot.github.jobs import Job
from bot.github.outcomes import cause_of
from bot.history import commands, commits, wording
from bot.history.night import measure_night
from bot.history.planning import Night, plan_night
from bot.history.racer import RACE_ERRORS, Racer
from bot.history.recording import join, record
from bot.history.records import Results, Run
from bot.history.site import write_site
from bot.history.state import State
from bot.history.store import Folder
from bot.plan import Record, Role
from bot.processes.sandbox import TRUSTED
from bot.progress import TextProgress
from bot.report.page import one_line
from bot.request import Peer, Progress, Request
from bot.samples import Samples
from bot.service.context import Context, part_prefix
from bot.service.queues import Priority
from bot.service.starting import owners_of
from bot.service.store import NIGHT, Part, StoredRun
from bot.service.tasks import Task

LOST = "its work was lost, as machines kept stopping while they did it"
_DEFAULT_BRANCH = "refs/default-branch"
_REFS = (f"+HEAD:{_DEFAULT_BRANCH}", "+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
_POLL_SECONDS = 0.5
_log = logging.getLogger(__name__)
_fetching: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class _Stopped(Exception):
    """Not one of the errors that a night notes before it goes on."""


def start_night(context: Context, repository: str, key: str) -> None:
    if any(run.state == "active" for run in context.store.runs_of(repository, NIGHT)):
        _log.warning("The last nightly run of %s has not ended, so this one is left out", repository)
        return
    stored = context.store.begin_run(key, repository, NIGHT, time.time())
    if stored.state != "planning":
        return
    try:
        sha = _fetched(context, repository).run("rev-parse", _DEFAULT_BRANCH)
    except RACE_ERRORS as error:  # the clone has an older commit, which would look like a night with nothing to do
        _log.warning("The nightly run of %s can't fetch: %s", repository, error)
        context.store.update_run(stored.id, state="done", headline=f"Not measured: {one_line(cause_of(error))}")
        return
    try:
        if not stored.plan:
            plan = plan_night(_night_racer(context, repository, sha), _state(context, repository), sha)
            context.store.update_run(stored.id, plan=plan.model_dump_json())
        for shard in Night.model_validate_json(context.store.run(stored.id).plan).shards:
            context.add_part("search", stored.id, f"night{shard}", Priority.NIGHT)
    except RACE_ERRORS as error:  # it is planned again at its end, which records the failure
        _log.warning("The nightly run of %s can't be planned: %s", repository, error)
    context.store.update_run(stored.id, state="active")


def search(context: Context, part: str) -> None:
    store, machine = context.store, context.machine.name
    stored = store.run(store.part(part).run)
    store.claim_part(part, machine)
    try:
        if stored.pull == NIGHT:
            night = Night.model_validate_json(stored.plan).shard(int(part.rpartition("night")[2]))
            racer = _night_racer(context, stored.repository, night.commit.sha)
            races = _Races(context, stored, part, partial(_owner_at_night, stored, night), Priority.NIGHT)
            result: Record = measure_night(races.for_(racer), night)
        else:
            result = _bisect(context, stored, part, stored.job)
        store.update_part(part, machine, done=True, result=result.model_dump_json())
    except _Stopped:
        pass
    except Exception as error:
        store.update_part(part, machine, done=True, error=one_line(cause_of(error)))


def finish_night(context: Context, stored: StoredRun, parts: Sequence[Part]) -> str:
    """Gives its headline. If it is repeated, no row is due any more, and the results are dropped."""
    repository, git = stored.repository, Git(_clone(context, stored.repository))
    sha = Night.model_validate_json(stored.plan).commit.sha if stored.plan else git.run("rev-parse", _DEFAULT_BRANCH)
    shards = [Results.model_validate_json(context.store.result(part.id)) for part in parts if part.size]
    errors, state = [part.error or LOST for part in parts if not part.size], _state(context, repository)
    try:
        racer = _night_racer(context, repository, sha)
        run = join(racer, plan_night(racer, state, sha), shards, errors)
    except RACE_ERRORS as error:
        run = Run(commit=commits.describe(git, sha), errors=[cause_of(error)])
    try:
        record(run, state, _history(context, repository), git, context.app.client(repository))
    finally:
        draw_dashboard(context, repository)
    return wording.night_headline(run)


def draw_dashboard(context: Context, repository: str) -> None:
    if (history := _history(context, repository)).path.is_dir():
        write_site(history, context.settings.data / "sites" / repository)


def _bisect(context: Context, stored: StoredRun, part: str, job: Job) -> commands.Bisection:
    git = _fetched(context, stored.repository, job.base, job.head)
    # The base is checked out here, outside the sandbox, for its config.
    if not git.run("for-each-ref", "--count=1", "--contains", job.base, "refs/remotes", "refs/tags"):
        raise InputError(f"the base of a bisect must be on a branch or a tag, and {job.base[:7]} is not")
    request = Request(git.root, suite=job.suite, models=job.models, resolution=job.resolution)
    racer = Racer.under(job.base, request, TextProgress(_log.debug), nightly=False)
    races = _Races(context, stored, part, lambda _: owners_of(job)["head"], Priority.BISECT)
    return commands.bisect(races.for_(racer), git.run("merge-base", job.base, job.head), job.head, None)


def _owner_at_night(run: StoredRun, night: Night, side: object) -> str:
    """A search for a culprit builds commits from inside merged pull requests, which nobody may have read."""
    references = (task.drift.reference for task in night.tasks if task.drift)
    tips = (night.commit.sha, night.anchor, *(task.base for task in night.tasks), *references)
    return TRUSTED if side in tips else f"night-{run.id}"


class _Races:
    def __init__(
        self, context: Context, run: StoredRun, part: str, owner_of: Callable[[object], str], priority: Priority
    ) -> None:
        self._context, self._run, self._part, self._owner_of, self._priority = context, run, part, owner_of, priority
        self._count = itertools.count(1)  # a race that is asked for twice must be measured twice

    def for_(self, racer: Racer) -> Racer:
        return replace(racer, measure=self._measure, measure_peers=self._measure_peers)

    def _measure(self, request: Request, _: Progress) -> Samples:
        store, queues = self._context.store, self._context.queues
        owners: dict[Role, str] = {"base": self._owner_of(request.base), "head": self._owner_of(request.head)}
        task = Task.of(request, self._run.repository, owners).model_dump_json()
        name = f"{self._part.removeprefix(part_prefix(self._run.id))}.{next(self._count):03}.{content_key(task)[:8]}"
        race = self._context.add_part("measure", self._run.id, name, self._priority, task)
        while queues.open_parts(race):
            time.sleep(_POLL_SECONDS)
        if store.run(self._run.id).stopped:
            raise _Stopped
        if not (part := store.part(race)).done or part.error:
            raise (SuiteError if part.is_suite_error else RunError)(part.error or LOST)
        return Samples.model_validate_json(store.result(race))

    def _measure_peers(self, request: Request, peers: Sequence[str], progress: Progress) -> list[Samples]:
        return [self._measure(replace(request, base=Peer(peer)), progress) for peer in peers]


def _night_racer(context: Context, repository: str, sha: str) -> Racer:
    return Racer.under(sha, Request(_clone(context, repository)), TextProgress(_log.debug), nightly=True)


def _fetched(context: Context, repository: str, *commits: str) -> Git:
    git = Git(_clone(context, repository))
    with _fetching[repository]:
        for lock in git.root.glob(".git/**/*.lock"):  # of a git that was killed
            lock.unlink()
        context.fetch(repository, [*_REFS, *commits], git.root, shallow=False)
        git.ask("-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")
    return git


def _clone(context: Context, repository: str) -> Path:
    return context.settings.data / "clones" / repository


def _history(context: Context, repository: str) -> Folder:
    return Folder(context.settings.data / "history" / repository)


def _state(context: Context, repository: str) -> State:
    return State.after(_history(context, repository).runs(_log.warning))
