"""From a delivery to a run whose parts are in the queue. It is the pull request's turn throughout."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bot.errors import InputError
from bot.github import outcomes
from bot.github.app import AppClient
from bot.github.client import Pull
from bot.github.commands import Benchmark, find_commands
from bot.github.events import Changed, Commented, Queued
from bot.github.exams import rows_at
from bot.github.jobs import Job, Run
from bot.github.obeying import obey
from bot.github.outcomes import Outcome
from bot.github.planning import plan_event, ticket_for
from bot.github.publishing import announce, publish
from bot.github.retries import GitHubError
from bot.github.running import request_for
from bot.github.thread import Thread
from bot.plan import Role
from bot.processes.sandbox import TRUSTED
from bot.report.markdown import render_line
from bot.service.context import Context
from bot.service.deliveries import Delivery, Rerun, RerunAll, Touched
from bot.service.queues import Priority, Turn
from bot.service.store import StoredRun
from bot.service.tasks import Task

_CLOCKS_APART = 60  # seconds between GitHub's and ours, at most
_log = logging.getLogger(__name__)


def accept(context: Context, deliveries: Sequence[Delivery]) -> None:
    context.queues.add_once(
        [Turn("start", each.repository, each.event.pull, each.key, [each.model_dump_json()]) for each in deliveries]
    )


def start(context: Context, text: str) -> None:
    delivery = Delivery.model_validate_json(text)
    if not context.settings.listed(delivery.repository):
        return
    if not isinstance(event := delivery.event, RerunAll):
        _Start(context, delivery).carry_out(event)
    elif pull := context.app.client(delivery.repository).checked_pull(event.sha):
        rerun = Rerun(pull, event.sha, event.sender)
        accept(context, [delivery.model_copy(update={"key": f"{delivery.key}:{pull}", "event": rerun})])


def subject_of(sha: str, base_branch: str) -> str:
    return f"{sha} {base_branch}"


def owners_of(job: Job) -> dict[Role, str]:
    """A base is trusted only if GitHub has shown it to be on the base branch, as it has when the head is a merge."""
    own = f"pull-{job.ticket.pull}"
    return {"base": TRUSTED if job.head != job.ticket.sha else f"{own}-base", "head": own}


class _Start:
    def __init__(self, context: Context, delivery: Delivery) -> None:
        self._context, self._store, self._delivery = context, context.store, delivery
        self._github: AppClient = context.app.client(delivery.repository)
        self._pull: Pull = self._github.pull(delivery.event.pull)  # deliveries come in any order, so theirs may be old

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
        subject = None if job.ticket.aside or job.ticket.queued else subject_of(job.ticket.sha, self._pull.base_branch)
        self._store.update_run(stored.id, plan=job.model_dump_json(), subject=subject)
        try:
            announce(self._github, job.ticket, self._cancel, asked=isinstance(event, Commented))
        except GitHubError as error:  # as in a locked conversation; the check run can still have the result
            _log.warning("Run %d was not announced: %s", stored.id, error)
        self._add_parts(stored, job, Priority.PUSH if isinstance(event, Changed) else Priority.COMMAND)
        self._store.update_run(stored.id, state="active")
        _log.info("Run %d is for %s#%d at %s", stored.id, stored.repository, stored.pull, job.ticket.sha[:7])

    def _runs(self) -> list[StoredRun]:
        return self._store.runs_of(self._delivery.repository, self._pull.number)

    def _stop_pointless_runs(self) -> None:
        for run in (run for run in self._runs() if run.state == "active" and not run.stopped):
            ticket = run.job.ticket
            if not ticket.queued and (not self._pull.is_open or ticket.sha != self._pull.sha):
                self._store.update_run(run.id, stopped=True, subject=run.subject and "")
            elif ticket.queued and isinstance(self._delivery.event, Touched):
                entries = [entry.sha for entry in self._github.merge_queue()]
                self._store.update_run(run.id, stopped=ticket.sha not in entries)

    def _cancel(self, run: Run) -> None:
        if any(stored.id == run.id and stored.started == run.started for stored in self._runs()):
            self._store.update_run(run.id, stopped=True)

    def _is_due(self, event: Changed | Queued | Commented | Rerun) -> bool:
        if isinstance(event, Queued) or any(run.key == self._delivery.key for run in self._runs()):
            return True  # what has been begun may have a check run to complete
        if isinstance(event, Commented):
            return bool(find_commands(event.body))
        if not self._pull.is_open or self._pull.sha != event.sha:
            return False
        if isinstance(event, Rerun):
            return self._github.may_write(event.sender)
        last = self._store.last_subject(self._delivery.repository, event.pull)
        return last != subject_of(event.sha, self._pull.base_branch)

    def _plan(self, event: Changed | Queued | Commented | Rerun, run: Run) -> Job | None:
        if isinstance(event, Commented):
            return obey(self._github, event, run, self._cancel, partial(self._admit, event))
        asked = Changed(event.pull, event.sha) if isinstance(event, Rerun) else event
        planned: Job | Outcome
        try:
            planned = plan_event(self._github, asked, run)
            if isinstance(planned, Job):
                if not isinstance(event, Changed) or self._is_trusted():
                    return self._spread(planned)
                planned = outcomes.waiting(event.sha)
        except Exception as error:
            planned = outcomes.failure(outcomes.cause_of(error))
        is_moot = planned in (outcomes.CLOSED, outcomes.SUPERSEDED)
        if not isinstance(event, Queued):
            self._store.update_run(run.id, subject="" if is_moot else subject_of(event.sha, self._pull.base_branch))
        self._store.update_run(run.id, headline=planned.page.headline)
        try:
            if isinstance(event, Changed) and self._is_intruding(event.sha):
                page = outcomes.waiting(event.sha).page
                Thread(self._github, event.pull).write("shared-head", render_line([page.headline, ". ", *page.summary]))
            else:
                publish(self._github, ticket_for(asked, run), planned)
        except GitHubError as error:
            _log.warning("Run %d was not reported: %s", run.id, error)
        return None

    def _is_trusted(self) -> bool:
        pull = self._pull
        return (
            not pull.is_fork
            or pull.author.lower() in self._context.settings.trusted
            or self._github.may_write(pull.author)
        )

    def _is_intruding(self, sha: str) -> bool:
        """A check belongs to a commit, and anyone can open a pull request with the head of another."""
        return not self._is_trusted() and self._github.checked_pull(sha) not in (None, self._pull.number)

    def _admit(self, event: Commented, command: Benchmark, job: Job) -> Job:
        """A command allows the code that its author could have read, and not what was pushed afterwards."""
        asked = min(self._delivery.received, event.created.timestamp() + _CLOCKS_APART)
        subjects = (run.subject for run in self._runs() if run.subject and run.received <= asked)
        was_seen = any(subject.startswith(job.ticket.sha) for subject in subjects)
        if not (command.sha or was_seen or self._is_trusted()):
            raise InputError(f"the head may be newer than your comment; if you have read it, add {job.ticket.sha}")
        return self._spread(job)

    def _spread(self, job: Job) -> Job:
        """Over all machines, as far as the rows go."""
        machines = sum(machine.measures for machine in self._context.living_machines())
        if machines <= job.shards or job.bisect:
            return job
        rows = job.models or rows_at(self._github, job.head if job.alone else job.base, job.suite, job.suite)
        return job.model_copy(update={"shards": min(machines, len(rows))})

    def _add_parts(self, stored: StoredRun, job: Job, priority: Priority) -> None:
        if job.bisect:
            self._context.add_part("search", stored.id, "bisect", Priority.BISECT)
            return
        owners, branch = owners_of(job), f"refs/heads/{self._pull.base_branch}"
        # `base=` may name anyone's commit, and the base's models are loaded outside its sandbox.
        is_foreign = job.ticket.aside and owners["base"] != TRUSTED and not self._github.is_ancestor(job.base, branch)
        for shard in range(1, job.shards + 1):
            request = request_for(job, shard, Path())
            task = Task.of(request, stored.repository, owners, cache=owners["base"] if is_foreign else None)
            self._context.add_part("measure", stored.id, str(shard), priority, task.model_dump_json())
