"""The server's rounds: it looks at where runs, hosts and repositories stand, and puts what follows in the queue."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from bot.github.api.events import Changed, Commented
from bot.github.api.retries import GitHubError, outlasting_outages
from bot.github.command_parser import find_commands
from bot.report.markdown import render_line
from bot.report.page import Quoted
from bot.service.context import Context
from bot.service.db.database import Part, StoredRun
from bot.service.db.queues import QueueItem
from bot.service.db.runs import subject_of
from bot.service.web.webhook import Delivery, Event, Touched

RETRY_SECONDS = 30
_LONGEST_RETRY_SECONDS = 16 * 60
_STALLED_SECONDS = 30
_SHOW_SECONDS = 20  # between two edits of one check run; GitHub limits writes
_KEPT_SECONDS = 14 * 86400  # GitHub can redeliver an event for 7 days
_KEPT_BYTES = 2**30
_log = logging.getLogger(__name__)
_OVERLAP_SECONDS = 600  # GitHub's clock is not ours, and its lists lag


@dataclass(frozen=True)
class ActiveRun:
    run: StoredRun
    open_parts: list[str]
    measuring: list[Part]
    position: int | None  # among the runs that wait for a machine

    @property
    def title(self) -> str:
        return "Measuring" if self.measuring else f"Queued: number {self.position}" if self.position else "Judging"


def active_runs(context: Context) -> list[ActiveRun]:
    """Those that are being measured, and then the others in their order."""
    runs = context.store.active_runs()  # first: a run is active only once its parts are in the queue
    work = context.queues.open_parts()
    parts = {part.id: part for part in context.store.parts_with([each.id for each in work])}
    measuring = [parts[each.id] for each in work if each.is_measuring and each.has_begun]
    begun = {part.run for part in measuring}
    queued = dict.fromkeys(parts[each.id].run for each in work if each.is_measuring)
    positions = {run: index for index, run in enumerate((run for run in queued if run not in begun), 1)}
    found = [
        ActiveRun(
            run,
            [part.id for part in parts.values() if part.run == run.id],
            [part for part in measuring if part.run == run.id],
            positions.get(run.id),
        )
        for run in runs
    ]
    return sorted(found, key=lambda each: each.position or 0)


def _finish_item(run: StoredRun) -> QueueItem:
    return QueueItem("finish", run.repository, run.pull, f"finish-{run.id}", [str(run.id)])


class Monitor:
    def __init__(self, context: Context) -> None:
        self._context, self._queues = context, context.queues
        self._shown: dict[int, tuple[float, bool, str]] = {}  # for each run: when, whether it had begun, and what
        self._night: datetime | None = None
        self._last_round = time.monotonic()

    def make_round(self) -> None:
        self._recover()
        current = active_runs(self._context)
        for active in current:
            run = active.run
            if run.stopped and active.open_parts:  # a worker that holds one sees this, and ends its sandbox
                self._queues.cancel(active.open_parts)
            elif not active.open_parts:
                self._queues.add_unless_open(_finish_item(run))
            elif run.pull and not run.job.target.reply_to:
                self._show(active)
        self._shown = {each.run.id: self._shown[each.run.id] for each in current if each.run.id in self._shown}
        self._start_nights()
        self._last_round = time.monotonic()

    def is_healthy(self) -> bool:
        return time.monotonic() < self._last_round + _STALLED_SECONDS

    def retry_refused_results(self) -> None:
        """Each waits about as long again as GitHub has been refusing it, so it is tried less and less often."""
        for run in self._context.store.unreported_runs():
            if not (run.pull and run.refused and self._context.settings.listed(run.repository)):
                continue
            event = Changed(run.pull, run.head or "")  # a run without a plan had nothing to measure, and starts again
            delivery = Delivery(key=run.key, repository=run.repository, received=run.received, event=event)
            delay = min(time.time() - run.refused, _LONGEST_RETRY_SECONDS) - RETRY_SECONDS
            self._queues.add_unless_open(_finish_item(run) if run.plan else delivery.queue_item(), delay)

    def forget_old_runs(self) -> None:
        before = time.time() - _KEPT_SECONDS
        self._context.store.forget(before, _KEPT_BYTES)
        self._queues.forget(before)

    def _recover(self) -> None:
        busy = self._queues.busy_machines() - {self._context.host.name}
        if dead := busy and busy - {host.name for host in self._context.living_hosts()}:
            _log.warning("No word from %s: its work goes back in the queue", ", ".join(sorted(dead)))
            self._queues.recover(dead)

    def _show(self, active: ActiveRun) -> None:
        run, has_begun = active.run, bool(active.measuring)
        lines = (render_line([Quoted(part.progress or "Waiting for the machine")]) for part in active.measuring)
        summary = "\n".join(f"- {line}" for line in lines) or "Waiting for a machine."
        when, had_begun, text = self._shown.get(run.id, (0.0, None, ""))
        if text != active.title + summary and (has_begun != had_begun or time.time() > when + _SHOW_SECONDS):
            stage = "begun" if has_begun else "waiting"
            arguments = str(run.id), stage, active.title, summary
            item = QueueItem("show", run.repository, run.pull, f"show-{run.id}-{stage}", arguments)
            if self._queues.add_unless_open(item):
                self._shown[run.id] = time.time(), has_begun, active.title + summary

    def _start_nights(self) -> None:
        """The last one that was due, so that a night is made up for if the server was down."""
        if (at := self._context.settings.nightly_at) is None:
            return
        now = datetime.now(UTC)
        due = datetime.combine(now.date(), at, UTC)
        due -= timedelta(days=due > now)
        if due == self._night:
            return
        for repository in self._context.settings.repositories:
            if self._context.store.served(repository).listed <= due.timestamp():
                key = f"{repository}:night-{due.date()}"
                self._queues.add_once(QueueItem("start-night", repository, None, key, [repository, key]))
        self._night = due


def catch_up(context: Context, repository: str) -> None:
    """GitHub never sends an event again by itself. What was missed is worked out from how the repository stands."""
    try:
        with outlasting_outages():
            _add_missed_events(context, repository)
    except GitHubError as error:
        hint = " Is the App installed there, with its permissions?" if error.status in (401, 403, 404) else ""
        _log.warning("Can't catch up with %s: %s.%s", repository, error, hint)


def _add_missed_events(context: Context, repository: str) -> None:
    store, github, now = context.store, context.app.client(repository), time.time()
    served = store.served(repository)
    # Older commands may have been carried out under Actions.
    since = datetime.fromtimestamp(int(max(served.listed, served.caught_up - _OVERLAP_SECONDS)), UTC)
    measured = {run.pull for run in store.active_runs() if run.repository == repository and run.pull}
    events: list[Event] = [Touched(pull) for pull in measured]
    for pull in github.changed_since(since):
        if store.last_subject(repository, pull.number) != subject_of(pull.sha, pull):
            events.append(Changed(pull.number, pull.sha))
    commands = [comment for comment in github.commented_since(since) if find_commands(comment.body)]
    for event in (*events, *github.merge_queue(), *commands):
        if delivery := Delivery.of(repository, event, f"{type(event).__name__}-{now}"):
            if isinstance(event, Commented):
                delivery = delivery.model_copy(update={"received": event.created.timestamp()})
            # GitHub may have refused its first attempt.
            if not (run := store.run_for(delivery.key)) or run.state == "planning":
                context.queues.add_once(delivery.queue_item(attempt=f"@{now}"))
    store.mark_caught_up(repository, now)
