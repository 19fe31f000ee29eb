"""A pull request's run on the server. The queue makes these calls one at a time for each pull request.

`start` turns a delivery into a run with parts in the queue, if its code may run. `show` and `finish` tell GitHub of its
progress and of its end.
"""

import logging
import time
from dataclasses import replace
from functools import partial

from bot.core.errors import InputError
from bot.core.plan import Role
from bot.core.samples import Samples
from bot.github import outcomes
from bot.github.api.client import Client
from bot.github.api.events import Changed, Commented, Queued
from bot.github.api.retries import GitHubError
from bot.github.command_handlers import handle_command
from bot.github.command_parser import Benchmark, find_commands
from bot.github.comments import Thread
from bot.github.jobs import JOB_JSON, Attempt, Job, plan_event, target_for
from bot.github.outcomes import Outcome
from bot.github.publishing import announce, publish
from bot.github.results import ShardResults, outcome_of_cancelled_run, outcome_of_run
from bot.github.status import StatusDecision, pending_run, set_status
from bot.nightly.bisect import Bisection
from bot.nightly.wording import bisect_page
from bot.service.context import Context
from bot.service.db.database import Part, StoredRun
from bot.service.db.queues import Priority
from bot.service.db.runs import subject_of
from bot.service.runs.searches import finish_night, owner_of_head
from bot.service.web.webhook import Delivery, Rerun, Touched
from bot.service.worker.task import Task
from bot.system.sandbox import TRUSTED

_CLOCKS_APART = 60  # seconds between GitHub's and ours, at most
_log = logging.getLogger(__name__)


def start(context: Context, text: str) -> None:
    """If GitHub refuses it, its run is not begun or stays in planning, and catching up tries again."""
    delivery = Delivery.model_validate_json(text)
    if not context.settings.listed(delivery.repository):
        return
    try:
        if (event := delivery.event).pull:
            _Start(context, delivery, event.pull).carry_out(event)
        elif isinstance(event, Rerun) and (pull := context.app.client(delivery.repository).checked_pull(event.sha)):
            changes = {"key": f"{delivery.key}:{pull}", "event": replace(event, pull=pull)}
            context.queues.add_once(delivery.model_copy(update=changes).queue_item())
    except GitHubError as error:
        _log.warning("The event %s was not acted on: %s", delivery.key, error)


class _Start:
    def __init__(self, context: Context, delivery: Delivery, pull: int) -> None:
        self._context, self._store, self._delivery = context, context.store, delivery
        self._github = context.app.client(delivery.repository)
        self._pull = self._github.pull(pull)  # deliveries come in any order, so theirs may be old

    def carry_out(self, event: Changed | Queued | Commented | Rerun | Touched) -> None:
        delivery = self._delivery
        self._stop_pointless_runs()
        if isinstance(event, Touched) or not self._is_due(event):
            return
        stored = self._store.begin_run(delivery.key, delivery.repository, self._pull.number, delivery.received)
        if stored.state != "planning":
            return
        url = f"{self._context.settings.server_url}/{stored.repository}/pull/{stored.pull}/checks"
        run = Attempt(id=stored.id, url=f"{url}#run-{stored.started}-{stored.id}", started=stored.started)
        if not (job := stored.job if stored.plan else self._plan(event, run, stored.refused)):
            self._store.update_run(stored.id, state="done", refused=None)
            return
        subject = None if job.target.reply_to or job.target.queued else subject_of(job.target.sha, self._pull)
        self._store.update_run(
            stored.id,
            plan=JOB_JSON.dump_json(job).decode(),
            subject=subject,
            head=job.target.sha,
            headline="",
            refused=None,
        )
        try:
            announce(self._github, job.target, self._cancel, asked=isinstance(event, Commented))
        except GitHubError as error:  # as in a locked conversation; the check run can still have the result
            _log.warning("Run %d was not announced: %s", stored.id, error)
        self._add_parts(stored, job, Priority.PUSH if isinstance(event, Changed) else Priority.COMMAND)
        self._store.update_run(stored.id, state="active")
        _log.info("Run %d is for %s#%d at %s", stored.id, stored.repository, stored.pull, job.target.sha[:7])

    def _active_runs(self) -> list[StoredRun]:
        return self._store.active_runs_of(self._delivery.repository, self._pull.number)

    def _queue_entry(self, sha: str) -> Queued | None:
        return next((entry for entry in self._github.merge_queue() if entry.sha == sha), None)

    def _event_behind(self, rerun: Rerun) -> Changed | Queued:
        return self._queue_entry(rerun.sha) or Changed(self._pull.number, rerun.sha)

    def _stop_pointless_runs(self) -> None:
        for run in (run for run in self._active_runs() if not run.stopped):
            target = run.job.target
            if not target.queued and (not self._pull.is_open or target.sha != self._pull.sha):
                self._store.update_run(run.id, stopped=True, subject=run.subject and "")
            elif target.queued and isinstance(self._delivery.event, Touched) and not self._queue_entry(target.sha):
                self._store.update_run(run.id, stopped=True)

    def _cancel(self, run: Attempt) -> None:
        """The monitor then takes its work off the queue."""
        if any(stored.id == run.id and stored.started == run.started for stored in self._active_runs()):
            self._store.update_run(run.id, stopped=True)

    def _is_due(self, event: Changed | Queued | Commented | Rerun) -> bool:
        if isinstance(event, Queued) or self._store.run_for(self._delivery.key):
            return True  # what has been begun may have a check run to complete
        if isinstance(event, Commented):
            return bool(find_commands(event.body))
        is_head = self._pull.is_open and self._pull.sha == event.sha
        if isinstance(event, Rerun):
            return bool(is_head or self._queue_entry(event.sha)) and self._github.may_write(event.sender)
        last = self._store.last_subject(self._delivery.repository, self._pull.number)
        return is_head and last != subject_of(event.sha, self._pull)

    def _plan(self, event: Changed | Queued | Commented | Rerun, run: Attempt, refused: float | None) -> Job | None:
        if isinstance(event, Commented):
            return handle_command(self._github, event, run, self._cancel, partial(self._admit, event))
        asked = self._event_behind(event) if isinstance(event, Rerun) else event
        planned: Job | Outcome
        try:
            planned = plan_event(self._github, asked, run)
            if isinstance(planned, Job):
                if not isinstance(event, Changed) or self._may_run_unasked():
                    return self._spread(planned)
                planned = outcomes.waiting(event.sha)
        except Exception as error:
            planned = outcomes.failure(outcomes.cause_of(error))
        self._end_unmeasured(asked, run, planned, refused)
        return None

    def _end_unmeasured(self, event: Changed | Queued, run: Attempt, outcome: Outcome, refused: float | None) -> None:
        is_moot = outcome.unmeasured == "cancelled"
        if isinstance(event, Changed):
            self._store.update_run(run.id, head=event.sha, subject="" if is_moot else subject_of(event.sha, self._pull))
        self._store.update_run(run.id, headline=outcome.page.headline, refused=None if is_moot else refused)
        try:
            if isinstance(self._delivery.event, Changed) and self._is_intruding(event.sha):
                Thread(self._github, event.pull).write("shared-head", outcomes.waiting(event.sha).in_one_line())
            else:
                publish(self._github, target_for(event, run), outcome)
        except GitHubError as error:  # it stays in planning, and is tried again
            if isinstance(event, Changed) and not is_moot:
                self._store.update_run(run.id, headline=f"Not reported: {error}", refused=refused or time.time())
            raise

    def _spread(self, job: Job) -> Job:
        """Over all machines, as far as the rows go."""
        machines = sum(host.measures for host in self._context.living_hosts())
        if machines <= job.shards or job.bisect:
            return job
        rows = job.models or job.suite_rows(self._github)
        return replace(job, shards=min(machines, len(rows)))

    def _add_parts(self, stored: StoredRun, job: Job, priority: Priority) -> None:
        if job.bisect:
            self._context.add_part("search", f"run.{stored.id}.bisect", stored.id, 1, Priority.BISECT)
            return
        owners, cache = self._owners_and_cache(job)
        for shard in range(1, job.shards + 1):
            task = Task(repository=stored.repository, request=job.request(shard), owners=owners, cache=cache)
            self._context.add_part(
                "measure", f"run.{stored.id}.{shard}", stored.id, shard, priority, task.model_dump_json()
            )

    def _may_run_unasked(self) -> bool:
        """Whether its code may run on our machines without a maintainer's word."""
        author, trusted = self._pull.author, self._context.settings.trusted
        return not self._pull.is_fork or author.lower() in trusted or self._github.may_write(author)

    def _is_intruding(self, sha: str) -> bool:
        """A check belongs to a commit, and anyone can open a pull request with the head of another."""
        return not self._may_run_unasked() and self._github.checked_pull(sha) not in (None, self._pull.number)

    def _admit(self, event: Commented, command: Benchmark, job: Job) -> Job:
        """A command allows the code that its author could have read, and not what was pushed afterwards."""
        delivery, sha = self._delivery, job.target.sha
        asked = min(delivery.received, event.created.timestamp() + _CLOCKS_APART)
        was_seen = self._store.had_seen(delivery.repository, event.pull, sha, asked)
        if not (command.sha or was_seen or self._may_run_unasked()):
            raise InputError(f"the head may be newer than your comment; if you have read it, add {sha}")
        return self._spread(job)

    def _owners_and_cache(self, job: Job) -> tuple[dict[Role, str], str | None]:
        """Whose code each side is, and whose cache the run uses: None for the repository's.

        The models of `job.base` are loaded outside its sandbox, and `base=` may name anyone's commit. Until a layer has
        joined its stack, its target is the branch of the pull request below.
        """
        head, target = owner_of_head(job), self._pull.target_branch
        is_named = job.target.reply_to and not job.merged
        is_foreign = (is_named and not self._github.is_ancestor(job.base, f"refs/heads/{target}")) or (
            target != self._pull.default_branch and self._github.is_proposed(target)
        )
        base = TRUSTED if job.merged and not job.is_stacked and not is_foreign else f"{head}-base"
        return {"base": base, "head": head}, base if is_foreign else None


def show(context: Context, run: str, stage: str, title: str, summary: str) -> None:
    stored = context.store.run(int(run))
    if stored.state == "active":
        github = context.app.client(stored.repository)
        github.show_progress(
            stored.job.target.sha, stored.job.target.run.link, title, summary, has_begun=stage == "begun"
        )


def finish(context: Context, run: str) -> None:
    stored, refused = context.store.run(int(run)), None
    if stored.state != "active" and not stored.refused:
        return
    parts = [part for part in context.store.parts_of(stored.id) if part.shard]
    try:
        headline = _report(context, stored, parts) if stored.pull else finish_night(context, stored, parts)
    except Exception as error:
        headline = f"Not reported: {outcomes.cause_of(error)}"
        if stored.pull:  # a night is not tried again, as the next one makes up for it
            refused = stored.refused or time.time()
    context.store.update_run(stored.id, state="done", headline=headline, refused=refused)
    _log.info("Run %d has ended. %s", stored.id, headline)


def _report(context: Context, stored: StoredRun, parts: list[Part]) -> str:
    github, target = context.app.client(stored.repository), stored.job.target
    try:
        try:
            outcome = _outcome(context, github, stored, parts)
        except GitHubError:  # not a failed run, which `fail_on` may let pass: its samples are judged on the next try
            raise
        except Exception as error:
            outcome = outcomes.failure(outcomes.cause_of(error))
        publish(github, target, outcome)
    except Exception as error:
        if not target.reply_to and pending_run(github, target.sha) == target.run:  # perhaps only the report is refused
            set_status(github, target, StatusDecision("error", f"Not reported: {outcomes.cause_of(error)}"))
        raise
    return outcome.page.headline


def _outcome(context: Context, github: Client, stored: StoredRun, parts: list[Part]) -> Outcome:
    job = stored.job
    if stored.stopped:
        return outcome_of_cancelled_run(github, job.target)
    results = [context.store.result(part.id) for part in parts if not part.failure]
    if job.bisect and results:
        found = Bisection.model_validate_json(results[0])
        return Outcome(found.overall.verdict, bisect_page(found.overall, found.changes, found.culprit))
    shards = ShardResults(
        samples=[Samples.model_validate_json(result) for result in results],
        errors=[part.failure for part in parts if part.failure],
        has_conflict=any(part.error_kind == "conflict" for part in parts),
    )
    return outcome_of_run(github, job, job.target, shards, "its samples are no longer kept")
