"""A nightly run: its plan, and its end in the history and on the dashboard. Its shards are searches."""

import logging
import time
from collections import deque
from collections.abc import Sequence

from bot.compare.progress import Progress
from bot.compare.request import Request
from bot.github.outcomes import cause_of
from bot.nightly import wording
from bot.nightly.dashboard.site import write_site
from bot.nightly.night import join, record
from bot.nightly.plan import plan_night, unplanned_night
from bot.nightly.racer import RACE_ERRORS, Racer
from bot.nightly.records import Results, Run
from bot.nightly.state import State
from bot.nightly.storage import Folder
from bot.report.page import one_line
from bot.service.context import DEFAULT_BRANCH, Context
from bot.service.db.database import Part, StoredRun
from bot.service.db.queues import Priority
from bot.system.git import Git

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
        night = stored.night if stored.plan else plan_night(nightly_racer(git, sha), _state(context, repository), sha)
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
    run = join(git, night.still_due(state), shards, [part.failure for part in parts if part.failure])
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


def nightly_racer(git: Git, sha: str) -> Racer:
    return Racer.under(sha, Request(git.root), Progress(_log.debug), nightly=True)


def _history(context: Context, repository: str) -> Folder:
    return Folder(context.settings.data / "history" / repository)


def _state(context: Context, repository: str) -> State:
    return State.after(_history(context, repository).runs(_log.warning))
