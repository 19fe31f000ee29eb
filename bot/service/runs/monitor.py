"""The server's rounds: it looks at where runs and machines stand, and puts what follows from that in the queue."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from bot.report.markdown import render_line
from bot.report.page import Quoted
from bot.service.context import Context
from bot.service.db.queues import OpenWork, Turn
from bot.service.db.runs import NIGHT, Part, StoredRun

_SHOW_SECONDS = 20  # between two edits of one check run; GitHub limits writes
_KEPT_SECONDS = 14 * 86400  # GitHub can redeliver an event for 7 days
_KEPT_BYTES = 2**30
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """Where an active run is in the queue."""

    run: StoredRun
    work: list[OpenWork]
    measuring: list[Part]
    position: int | None  # among the runs that wait for a machine

    @property
    def title(self) -> str:
        return "Measuring" if self.measuring else f"Queued: number {self.position}" if self.position else "Judging"


def places(context: Context) -> list[Place]:
    """Those that are being measured, and then the others in their order."""
    runs = context.store.active_runs()  # first: a run is active only once its parts are in the queue
    work: dict[int, list[OpenWork]] = {}
    for each in sorted(context.queues.open_parts(), key=lambda each: not each.is_measuring):
        work.setdefault(int(each.id.split(".")[1]), []).append(each)
    begun = {run: {each.id for each in own if each.is_measuring and each.has_begun} for run, own in work.items()}
    waiting = [run for run, own in work.items() if own[0].is_measuring and not begun[run]]
    positions = {run: index + 1 for index, run in enumerate(waiting)}
    found = []
    for run in runs:
        parts = (
            [part for part in context.store.parts_of(run.id) if part.id in begun[run.id]] if begun.get(run.id) else []
        )
        found.append(Place(run, work.get(run.id, []), parts, positions.get(run.id)))
    return sorted(found, key=lambda place: place.position or 0)


def finishing_turn(run: StoredRun) -> Turn:
    return Turn("finish", run.repository, run.pull, f"finish-{run.id}", [str(run.id)])


class Watcher:
    def __init__(self, context: Context) -> None:
        self._context, self._queues = context, context.queues
        self._shown: dict[int, tuple[float, bool, str]] = {}  # for each run: when, whether it had begun, and what
        self._night: datetime | None = None

    def make_round(self) -> None:
        self._recover()
        current = places(self._context)
        for place in current:
            run = place.run
            if run.stopped and place.work:
                self._queues.cancel([each.id for each in place.work])
            elif not place.work:
                self._queues.add_unless_open(finishing_turn(run))
            elif run.pull != NIGHT and not run.job.ticket.aside:
                self._show(place)
        self._shown = {each.run.id: self._shown[each.run.id] for each in current if each.run.id in self._shown}
        self._start_nights()

    def forget_old_runs(self) -> None:
        before = time.time() - _KEPT_SECONDS
        self._context.store.forget(before, _KEPT_BYTES)
        self._queues.forget(before)

    def _recover(self) -> None:
        busy = self._queues.busy_machines() - {self._context.machine.name}
        if dead := busy and busy - {machine.name for machine in self._context.living_machines()}:
            _log.warning("No word from %s: its work goes back in the queue", ", ".join(sorted(dead)))
            self._queues.recover(dead)

    def _show(self, place: Place) -> None:
        run, has_begun = place.run, bool(place.measuring)
        lines = (render_line([Quoted(part.progress or "Waiting for the machine")]) for part in place.measuring)
        summary = "\n".join(f"- {line}" for line in lines) or "Waiting for a machine."
        when, had_begun, text = self._shown.get(run.id, (0.0, None, ""))
        if text != place.title + summary and (has_begun != had_begun or time.time() > when + _SHOW_SECONDS):
            stage = "begun" if has_begun else "waiting"
            arguments = str(run.id), stage, place.title, summary
            if self._queues.add_unless_open(
                Turn("show", run.repository, run.pull, f"show-{run.id}-{stage}", arguments)
            ):
                self._shown[run.id] = time.time(), has_begun, place.title + summary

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
            if self._context.store.marks(repository)[0] <= due.timestamp():
                key = f"{repository}:night-{due.date()}"
                self._queues.add_once([Turn("start-night", repository, NIGHT, key, [repository, key])])
        self._night = due
