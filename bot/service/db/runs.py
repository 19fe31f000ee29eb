"""Runs, their parts, and the hosts that work on them.

DBOS knows which work is open and who holds it. These tables have what it can't keep: records that change and are looked
up by pull request, a part's progress and settled rows, and heartbeats, which DBOS leaves to its hosted control plane.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

import sqlalchemy as sa

from bot.github.api.client import Pull
from bot.github.jobs import JOB_JSON, Job
from bot.nightly.plan import Night
from bot.service.db.database import Database, machines, parts, repositories, runs
from bot.service.db.queues import held_by
from bot.service.tasks import ErrorKind

_IS_UNREPORTED = runs.c.refused.is_not(None)
_NOW = sa.extract("epoch", sa.func.now())


@dataclass(frozen=True)
class StoredRun:
    id: int
    key: str
    repository: str
    pull: int | None  # None for a night
    received: float
    started: int  # never before that of the pull request's earlier runs
    state: Literal["planning", "active", "done"]
    stopped: bool
    subject: str | None  # the head and base branch that it gives a status; empty once they have moved on
    plan: str  # a Job or a Night
    headline: str
    head: str | None  # of the subject
    refused: float | None  # since when GitHub has been refusing its result

    @property
    def job(self) -> Job:
        return JOB_JSON.validate_json(self.plan)

    @property
    def night(self) -> Night:
        return Night.model_validate_json(self.plan)


@dataclass(frozen=True)
class Part:
    id: str  # of its work in the queue, too
    run: int
    machine: str
    progress: str
    done: bool
    error: str
    error_kind: ErrorKind | None
    shard: int | None  # None for a race that another part has asked for
    size: int  # of its result, which until it is done holds the rows that are settled

    @property
    def failure(self) -> str:
        """Of a part that has left the queue."""
        return self.error if self.done else "its work was lost, as machines kept stopping while they did it"


@dataclass(frozen=True)
class Host:
    """One `perfbot serve` process."""

    name: str
    is_server: bool
    measures: bool


class Store:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run

    def begin_run(self, key: str, repository: str, pull: int | None, received: float) -> StoredRun:
        [(latest,)] = self._run(sa.select(sa.func.max(runs.c.started)).where(_of(repository, pull)))
        values = {"repository": repository, "pull": pull, "received": received}
        self._database.add(runs, "key", key=key, state="planning", started=max(int(received), latest or 0), **values)
        return self._runs(runs.c.key == key)[0]

    def run_for(self, key: str) -> StoredRun | None:
        return next(iter(self._runs(runs.c.key == key)), None)

    def update_run(self, run: int, **values: object) -> None:
        self._run(runs.update().where(runs.c.id == run).values(**values))

    def run(self, run: int) -> StoredRun:
        return self._runs(runs.c.id == run)[0]

    def active_runs_of(self, repository: str, pull: int | None) -> list[StoredRun]:
        return self._runs(_of(repository, pull), runs.c.state == "active")

    def last_subject(self, repository: str, pull: int) -> str | None:
        started = _of(repository, pull), (runs.c.state != "planning") | _IS_UNREPORTED, runs.c.subject.is_not(None)
        query = sa.select(runs.c.subject).where(*started).order_by(runs.c.id.desc()).limit(1)
        return next((row.subject for row in self._run(query)), None)

    def had_seen(self, repository: str, pull: int, sha: str, moment: float) -> bool:
        seen = _of(repository, pull), runs.c.head == sha, runs.c.subject != "", runs.c.received <= moment
        return bool(self._run(sa.select(runs.c.id).where(*seen).limit(1)))

    def active_runs(self) -> list[StoredRun]:
        return self._runs(runs.c.state == "active")

    def unreported_runs(self) -> list[StoredRun]:
        return self._runs(_IS_UNREPORTED)

    def last_reported(self, count: int) -> list[StoredRun]:
        query = runs.select().where(runs.c.headline != "").order_by(runs.c.id.desc()).limit(count)
        return [StoredRun(*row) for row in self._run(query)]

    def add_part(self, part: str, run: int, shard: int | None) -> None:
        self._database.add(parts, "id", id=part, run=run, shard=shard)

    def update_part(self, part: str, machine: str, **values: object) -> None:
        """A machine that was given up for dead, and has come back, changes nothing."""
        size = {"size": len(str(values["result"]))} if "result" in values else {}
        mine = parts.c.id == part, ~parts.c.done, held_by(self._database, part, machine)
        self._run(parts.update().where(*mine).values(**values, **size, machine=machine))

    def part(self, part: str) -> Part:
        return self._parts(parts.c.id == part)[0]

    def parts_with(self, ids: Sequence[str]) -> list[Part]:
        return self._parts(parts.c.id.in_(ids))

    def parts_of(self, run: int) -> list[Part]:
        return self._parts(parts.c.run == run)

    def result(self, part: str) -> str:
        return next((row.result for row in self._run(sa.select(parts.c.result).where(parts.c.id == part))), "")

    def beat(self, host: Host) -> None:
        self._database.add(machines, "name", name=host.name)
        self._run(machines.update().where(machines.c.name == host.name).values(**vars(host), seen=_NOW))

    def living_hosts(self, timeout: float) -> list[Host]:
        query = machines.select().where(machines.c.seen >= _NOW - timeout).order_by(machines.c.name)
        return [Host(row.name, row.is_server, row.measures) for row in self._run(query)]

    def marks(self, repository: str) -> tuple[float, float]:
        """When it was first served, and up to when its events are known."""
        query = repositories.select().where(repositories.c.name == repository)
        if not self._run(query):
            self._database.add(repositories, "name", name=repository, listed=time.time(), caught_up=time.time())
        [row] = self._run(query)
        return row.listed, row.caught_up

    def mark_caught_up(self, repository: str, moment: float) -> None:
        self._run(repositories.update().where(repositories.c.name == repository).values(caught_up=moment))

    def forget(self, before: float, most_bytes: int) -> None:
        """Runs from before then, and the oldest results past a total size. Those yet to be reported keep theirs."""
        old = runs.c.received < before, runs.c.state != "active"
        self._run(parts.delete().where(parts.c.run.in_(sa.select(runs.c.id).where(*old))))
        # Without its last subject, a pull request would look unmeasured.
        last = (
            sa.select(sa.func.max(runs.c.id))
            .where(runs.c.subject.is_not(None))
            .group_by(runs.c.repository, runs.c.pull)
        )
        self._run(runs.delete().where(*old, runs.c.id.not_in(last.correlate(None))))
        ended = parts.c.run.in_(sa.select(runs.c.id).where(runs.c.state == "done", ~_IS_UNREPORTED))
        total = sa.func.sum(parts.c.size).over(order_by=parts.c.run.desc()).label("total")
        newest_first = sa.select(parts.c.id, total).where(ended).subquery()
        self._run(
            parts.delete().where(parts.c.id.in_(sa.select(newest_first.c.id).where(newest_first.c.total > most_bytes)))
        )

    def _runs(self, *conditions: sa.ColumnElement[bool]) -> list[StoredRun]:
        return [StoredRun(*row) for row in self._run(runs.select().where(*conditions).order_by(runs.c.id))]

    def _parts(self, condition: sa.ColumnElement[bool]) -> list[Part]:
        query = sa.select(*(parts.c[field.name] for field in fields(Part))).where(condition).order_by(parts.c.id)
        return [Part(*row) for row in self._run(query)]


def subject_of(sha: str, pull: Pull) -> str:
    return " ".join([sha, *pull.branches_under])


def _of(repository: str, pull: int | None) -> sa.ColumnElement[bool]:
    return (runs.c.repository == repository) & (runs.c.pull == pull)
