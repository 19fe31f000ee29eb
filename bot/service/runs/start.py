"""From a delivery to a run whose parts are in the queue. It is the pull request's turn throughout."""

import logging
from functools import partial
from pathlib import Path

from bot.github import outcomes
from bot.github.api.events import Changed, Commented, Queued
from bot.github.api.retries import GitHubError
from bot.github.base_config import rows_at
from bot.github.command_handlers import obey
from bot.github.command_parser import Benchmark, find_commands
from bot.github.comments import Thread
from bot.github.fetch import request_for
from bot.github.job_selection import plan_event, ticket_for
from bot.github.jobs import Job, Run
from bot.github.outcomes import Outcome
from bot.github.publishing import announce, publish
from bot.service.context import Context
from bot.service.db.queues import Priority, Turn
from bot.service.db.runs import UNREPORTED, StoredRun, subject_of
from bot.service.deliveries import Delivery, Rerun, RerunAll, Touched
from bot.service.runs.trust import Trust
from bot.service.tasks import Task

_log = logging.getLogger(__name__)


def turn_for(delivery: Delivery, attempt: str = "") -> Turn:
    return Turn("start", delivery.repository, delivery.event.pull, delivery.key + attempt, [delivery.model_dump_json()])


def start(context: Context, text: str) -> None:
    """If GitHub refuses it, its run is not begun or stays in planning, and catching up tries again."""
    delivery = Delivery.model_validate_json(text)
    if not context.settings.listed(delivery.repository):
        return
    try:
        if not isinstance(event := delivery.event, RerunAll):
            _Start(context, delivery).carry_out(event)
        elif pull := context.app.client(delivery.repository).checked_pull(event.sha):
            changes = {"key": f"{delivery.key}:{pull}", "event": Rerun(pull, event.sha, event.sender)}
            context.queues.add_once([turn_for(delivery.model_copy(update=changes))])
    except GitHubError as error:
        _log.warning("The event %s was not acted on: %s", delivery.key, error)


class _Start:
    def __init__(self, context: Context, delivery: Delivery) -> None:
        self._context, self._store, self._delivery = context, context.store, delivery
        self._github = context.app.client(delivery.repository)
        self._pull = self._github.pull(delivery.event.pull)  # deliveries come in any order, so theirs may be old
        self._trust = Trust(context, self._github, self._pull)

    def carry_out(self, event: Changed | Queued | Commented | Rerun | Touched) -> None:
        delivery = self._delivery
        self._stop_pointless_runs()
        if isinstance(event, Touched) or not self._is_due(event):
            return
        stored = self._store.begin_run(delivery.key, delivery.repository, event.pull, delivery.received)
        if stored.state != "planning":
            return
        url = f"{self._context.settings.server_url}/{stored.repository}/pull/{stored.pull}/checks"
        run = Run(id=stored.id, url=f"{url}#run-{stored.started}-{stored.id}", started=stored.started)
        if not (job := stored.job if stored.plan else self._plan(event, run)):
            self._store.update_run(stored.id, state="done")
            return
        subject = None if job.ticket.aside or job.ticket.queued else subject_of(job.ticket.sha, self._pull)
        self._store.update_run(stored.id, plan=job.model_dump_json(), subject=subject, headline="")
        try:
            announce(self._github, job.ticket, self._cancel, asked=isinstance(event, Commented))
        except GitHubError as error:  # as in a locked conversation; the check run can still have the result
            _log.warning("Run %d was not announced: %s", stored.id, error)
        self._add_parts(stored, job, Priority.PUSH if isinstance(event, Changed) else Priority.COMMAND)
        self._store.update_run(stored.id, state="active")
        _log.info("Run %d is for %s#%d at %s", stored.id, stored.repository, stored.pull, job.ticket.sha[:7])

    def _active_runs(self) -> list[StoredRun]:
        return self._store.active_runs_of(self._delivery.repository, self._pull.number)

    def _queue_entry(self, sha: str) -> Queued | None:
        return next((entry for entry in self._github.merge_queue() if entry.sha == sha), None)

    def _stop_pointless_runs(self) -> None:
        for run in (run for run in self._active_runs() if not run.stopped):
            ticket = run.job.ticket
            if not ticket.queued and (not self._pull.is_open or ticket.sha != self._pull.sha):
                self._store.update_run(run.id, stopped=True, subject=run.subject and "")
            elif ticket.queued and isinstance(self._delivery.event, Touched) and not self._queue_entry(ticket.sha):
                self._store.update_run(run.id, stopped=True)

    def _cancel(self, run: Run) -> None:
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
        last = self._store.last_subject(self._delivery.repository, event.pull)
        return is_head and last != subject_of(event.sha, self._pull)

    def _plan(self, event: Changed | Queued | Commented | Rerun, run: Run) -> Job | None:
        if isinstance(event, Commented):
            return obey(self._github, event, run, self._cancel, partial(self._admit, event))
        asked = (self._queue_entry(event.sha) or Changed(event.pull, event.sha)) if isinstance(event, Rerun) else event
        planned: Job | Outcome
        try:
            planned = plan_event(self._github, asked, run)
            if isinstance(planned, Job):
                if not isinstance(event, Changed) or self._trust.may_run_unasked():
                    return self._spread(planned)
                planned = outcomes.waiting(event.sha)
        except Exception as error:
            planned = outcomes.failure(outcomes.cause_of(error))
        self._end_unmeasured(asked, run, planned)
        return None

    def _end_unmeasured(self, event: Changed | Queued, run: Run, outcome: Outcome) -> None:
        if isinstance(event, Changed):
            is_moot = outcome in (outcomes.CLOSED, outcomes.SUPERSEDED)
            self._store.update_run(run.id, subject="" if is_moot else subject_of(event.sha, self._pull))
        self._store.update_run(run.id, headline=outcome.page.headline)
        try:
            if isinstance(self._delivery.event, Changed) and self._trust.is_intruding(event.sha):
                Thread(self._github, event.pull).write("shared-head", outcomes.waiting(event.sha).in_one_line())
            else:
                publish(self._github, ticket_for(event, run), outcome)
        except GitHubError as error:  # it stays in planning, and is tried again
            if isinstance(event, Changed) and outcome not in (outcomes.CLOSED, outcomes.SUPERSEDED):
                self._store.update_run(run.id, headline=UNREPORTED + str(error))
            raise

    def _admit(self, event: Commented, command: Benchmark, job: Job) -> Job:
        self._trust.check_command(self._delivery, event, command, job.ticket.sha)
        return self._spread(job)

    def _spread(self, job: Job) -> Job:
        """Over all machines, as far as the rows go."""
        machines = sum(machine.measures for machine in self._context.living_machines())
        if machines <= job.shards or job.bisect:
            return job
        rows = job.models or rows_at(self._github, job.exam, job.suite, job.suite)
        return job.model_copy(update={"shards": min(machines, len(rows))})

    def _add_parts(self, stored: StoredRun, job: Job, priority: Priority) -> None:
        if job.bisect:
            self._context.add_part("search", stored.id, "bisect", Priority.BISECT)
            return
        owners, cache = self._trust.owners_and_cache(job)
        for shard in range(1, job.shards + 1):
            task = Task.of(request_for(job, shard, Path()), stored.repository, owners, cache)
            self._context.add_part("measure", stored.id, str(shard), priority, task.model_dump_json())
