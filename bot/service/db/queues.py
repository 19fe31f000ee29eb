"""The durable queues; the only user of DBOS.

Each piece of work is a workflow of one step, which takes strings and is safe to repeat. What it has achieved is in the
store, so no release depends on the order of another's steps, and the application version never has to change.
"""

import contextlib
import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any, Literal

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, WorkflowStatus
from dbos import error as dbos_error

from bot.github.api.retries import outlasting_outages
from bot.service.db.database import Database

Work = Literal["start", "start-night", "show", "finish", "search", "measure"]

_APPLICATION, _VERSION = "perfbot", "1"  # DBOS recovers only the work of its own version
_ORDERED, _SEARCHES, _MEASURING = "turns", "searches", "measuring"  # these names are stored
_QUEUE_OF: dict[Work, str] = {"search": _SEARCHES, "measure": _MEASURING}
_POLL_SECONDS = {_ORDERED: 0.2, _SEARCHES: 0.5, _MEASURING: 0.5}
_OPEN = ["ENQUEUED", "PENDING"]
_MOST_ATTEMPTS = 50  # for work that takes its machine down with it
_log = logging.getLogger(__name__)


class Priority(IntEnum):
    COMMAND = 1
    PUSH = 2
    BISECT = 3
    NIGHT = 4


@dataclass(frozen=True)
class QueueItem:
    """Work that may write to a pull request. The items of one partition are taken in order, one at a time."""

    work: Work
    repository: str
    pull: int | None  # None for a night, and for a delivery that doesn't name its pull request
    key: str
    arguments: Sequence[str]


@dataclass(frozen=True)
class OpenWork:
    id: str
    is_measuring: bool
    has_begun: bool


class Queues:
    def __init__(self, database: Database, machine: str) -> None:
        self._engine, self._machine = database.engine, machine
        self._client = DBOSClient(
            system_database_engine=self._engine,
            serializer=DBOSPortableJSONSerializer(),  # the default is pickle
            application_name=_APPLICATION,
            lazy=True,
        )

    def launch(self, handlers: Mapping[Work, Callable[..., None]]) -> None:
        """Takes up this machine's unfinished work, and new work of these kinds."""
        logger = logging.getLogger("dbos")
        logger.addHandler(logging.NullHandler())  # or it adds one of its own, which scrubs nothing
        logger.addFilter(_is_news)
        for work, handler in handlers.items():
            _register(work, handler)
        DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _VERSION,
                "executor_id": self._machine,
                "system_database_url": self._engine.url.render_as_string(),
                "system_database_engine": self._engine,
                "serializer": DBOSPortableJSONSerializer(),
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )
        DBOS.listen_queues(sorted({_QUEUE_OF.get(work, _ORDERED) for work in handlers}))
        DBOS.launch()
        DBOS.register_queue(
            _ORDERED, partition_concurrency=1, worker_concurrency=4, polling_interval_sec=_POLL_SECONDS[_ORDERED]
        )
        DBOS.register_queue(_SEARCHES, polling_interval_sec=_POLL_SECONDS[_SEARCHES])
        DBOS.register_queue(_MEASURING, worker_concurrency=1, polling_interval_sec=_POLL_SECONDS[_MEASURING])

    def add_once(self, item: QueueItem) -> None:
        """A key that was ever added is left out. It raises if the database is away, where `enqueue` would wait."""
        options: EnqueueOptions = {**self._item_options(item), "workflow_id": item.key}
        with self._engine.begin() as connection:
            self._client.enqueue_in_transaction(connection, options, *item.arguments)

    def add_unless_open(self, item: QueueItem, delay: float = 0) -> bool:
        options: EnqueueOptions = {**self._item_options(item), "deduplication_id": item.key}
        if delay > 0:
            options["delay_seconds"] = delay
        with contextlib.suppress(dbos_error.DBOSQueueDeduplicatedError):
            self._client.enqueue(options, *item.arguments)
            return True
        return False

    def add_part(self, work: Work, part: str, priority: Priority, *arguments: str) -> None:
        self._client.enqueue({**self._options(work), "workflow_id": part, "priority": int(priority)}, part, *arguments)

    def open_parts(self) -> list[OpenWork]:
        """In the order in which they are taken."""
        found = self._list(status=_OPEN, queue_name=[_SEARCHES, _MEASURING])
        found.sort(key=lambda each: (each.priority, each.created_at))
        return [OpenWork(each.workflow_id, each.queue_name == _MEASURING, each.status == "PENDING") for each in found]

    def wait_for(self, part: str) -> None:
        """Until it has ended or is cancelled."""
        self._client.wait_first([self._client.retrieve_workflow(part)], polling_interval_sec=_POLL_SECONDS[_MEASURING])

    def cancel(self, parts: list[str]) -> None:
        self._client.cancel_workflows(parts)

    def busy_machines(self) -> set[str]:
        return {each.executor_id for each in self._list(status="PENDING") if each.executor_id}

    def recover(self, machines: Collection[str]) -> None:
        DBOS.recover_workflows(list(machines))

    def forget(self, before: float) -> None:
        moment = datetime.fromtimestamp(before, UTC).isoformat()
        ended = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
        while old := self._list(status=ended, end_time=moment, limit=500):
            self._client.delete_workflows([each.workflow_id for each in old])

    def _list(self, **filters: Any) -> list[WorkflowStatus]:
        return self._client.list_workflows(load_input=False, load_output=False, **filters)

    def _item_options(self, item: QueueItem) -> EnqueueOptions:
        # A delivery must not wait for a night's fetch. Version 1 has stored the work of nights under 0.
        subject = item.pull or ("unknown" if item.work == "start" else 0)
        return {**self._options(item.work), "queue_partition_key": f"{item.repository}#{subject}"}

    def _options(self, work: Work) -> EnqueueOptions:
        return {"workflow_name": work, "queue_name": _QUEUE_OF.get(work, _ORDERED), "app_version": _VERSION}


def held_by(database: Database, part: str, machine: str) -> sa.Exists:
    """Not once it is cancelled, or given to another machine. It is SQL, so a write and its check are one statement."""
    columns = (sa.column(name, sa.Text) for name in ("workflow_uuid", "status", "executor_id"))
    work = sa.table("workflow_status", *columns, schema=None if database.engine.name == "sqlite" else "dbos")
    return sa.exists().where(work.c.workflow_uuid == part, work.c.status == "PENDING", work.c.executor_id == machine)


def _is_news(record: logging.LogRecord) -> bool:
    """DBOS logs each cancellation as an error."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, dbos_error.DBOSAwaitedWorkflowCancelledError) or "no longer owned" in str(record.msg))


def _register(work: Work, handler: Callable[..., None]) -> None:
    @DBOS.step(name=f"{work}-step")
    def step(*arguments: str) -> None:
        try:
            with outlasting_outages():
                handler(*arguments)
        except Exception:  # DBOS would store it, unscrubbed
            _log.exception("Work of the kind %r failed", work)

    @DBOS.workflow(name=work, max_recovery_attempts=_MOST_ATTEMPTS)
    def workflow(*arguments: str) -> None:
        step(*arguments)
