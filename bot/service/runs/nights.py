"""A nightly run: its plan, its shards, and its end in the history and on the dashboard."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from functools import partial

from bot.compare.progress import TextProgress
from bot.compare.request import Request
from bot.github.outcomes import NOT_MEASURED, cause_of
from bot.nightly import wording
from bot.nightly.dashboard.site import write_site
from bot.nightly.plan import Night, plan_night
from bot.nightly.racer import RACE_ERRORS, Racer
from bot.nightly.records import Results, Run
from bot.nightly.results import join_shards, record
from bot.nightly.run import measure_night
from bot.nightly.state import State
from bot.nightly.storage import Folder
from bot.report.page import one_line
from bot.service.clones import DEFAULT_BRANCH, clone_of, updated_clone
from bot.service.context import Context
from bot.service.db.queues import Priority
from bot.service.db.runs import NIGHT, Part, StoredRun
from bot.service.runs.races import on_workers
from bot.system.sandbox import TRUSTED

_log = logging.getLogger(__name__)


def start_night(context: Context, repository: str, key: str) -> None:
    if context.store.active_runs_of(repository, NIGHT):
        _log.warning("The last nightly run of %s has not ended, so this one is left out", repository)
        return
    stored = context.store.begin_run(key, repository, NIGHT, time.time())
    if stored.state != "planning":
        return
    try:
        sha = updated_clone(context, repository).run("rev-parse", DEFAULT_BRANCH)
    except RACE_ERRORS as error:  # the clone has an older commit, which would look like a night with nothing to do
        _log.warning("The nightly run of %s can't fetch: %s", repository, error)
        cause = one_line(cause_of(error))
        context.store.update_run(stored.id, state="done", headline=NOT_MEASURED + cause)
        _record_failure(context, repository, f"The repository could not be fetched: {cause}")
        return
    try:
        if not stored.plan:
            plan = plan_night(_racer(context, repository, sha), _state(context, repository), sha)
            context.store.update_run(stored.id, plan=plan.model_dump_json())
        for shard in Night.model_validate_json(context.store.run(stored.id).plan).shards:
            context.add_part("search", stored.id, f"night{shard}", Priority.NIGHT)
    except RACE_ERRORS as error:  # it is planned again at its end, which records the failure
        _log.warning("The nightly run of %s can't be planned: %s", repository, error)
    context.store.update_run(stored.id, state="active")


def measure_shard(context: Context, stored: StoredRun, part: str) -> Results:
    night = Night.model_validate_json(stored.plan).shard(int(part.rpartition("night")[2]))

    def owner_of(side: object) -> str:
        """A search for a culprit builds commits from inside merged pull requests, which nobody may have read."""
        return TRUSTED if side in night.tips else f"night-{stored.id}"

    racer = _racer(context, stored.repository, night.commit.sha)
    return measure_night(on_workers(racer, context, stored, part, owner_of, Priority.NIGHT), night)


def finish_night(context: Context, stored: StoredRun, parts: Sequence[Part]) -> str:
    """Gives its headline. If it is repeated, no row is due any more, and the results are dropped."""
    repository, git = stored.repository, clone_of(context, stored.repository)
    sha = Night.model_validate_json(stored.plan).commit.sha if stored.plan else git.run("rev-parse", DEFAULT_BRANCH)
    shards = [Results.model_validate_json(context.store.result(part.id)) for part in parts if not part.failure]
    errors, state = [part.failure for part in parts if part.failure], _state(context, repository)
    run = join_shards(partial(_racer, context, repository), git, sha, state, shards, errors)
    _record(context, repository, run, state)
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
        record(run, state, _history(context, repository), clone_of(context, repository), context.app.client(repository))
    finally:
        draw_dashboard(context, repository)


def _racer(context: Context, repository: str, sha: str) -> Racer:
    return Racer.under(sha, Request(clone_of(context, repository).root), TextProgress(_log.debug), nightly=True)


def _history(context: Context, repository: str) -> Folder:
    return Folder(context.settings.data / "history" / repository)


def _state(context: Context, repository: str) -> State:
    return State.after(_history(context, repository).runs(_log.warning))
