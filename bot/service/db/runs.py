"""Runs, their parts, and the hosts that work on them.

DBOS knows which work is open and who holds it. These tables have what it can't keep: records that change and are looked
up by pull request, a part's progress and settled rows, and heartbeats, which DBOS leaves to its hosted control plane.
"""

import time
from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, extract, func, select, update

from bot.github.api.client import Pull
from bot.service.db.database import Database, Host, Part, ServedRepository, StoredRun
from bot.service.db.queues import held_by

_IS_UNREPORTED = StoredRun.refused.is_not(None)
_NOW = extract("epoch", func.now())


class Store:
    def __init__(self, database: Database) -> None:
        self._database, self._run = database, database.run

    def begin_run(self, key: str, repository: str, pull: int | None, received: float) -> StoredRun:
        [latest] = self._run(select(func.max(StoredRun.started)).where(_of(repository, pull)))
        values = {"repository": repository, "pull": pull, "received": received, "state": "planning"}
        self._database.add(StoredRun, "key", key=key, started=max(int(received), latest or 0), **values)
        return self._runs(StoredRun.key == key)[0]

    def run_for(self, key: str) -> StoredRun | None:
        return next(iter(self._runs(StoredRun.key == key)), None)

    def update_run(self, run: int, **values: object) -> None:
        self._run(update(StoredRun).where(StoredRun.id == run).values(**values))

    def run(self, run: int) -> StoredRun:
        return self._runs(StoredRun.id == run)[0]

    def active_runs_of(self, repository: str, pull: int | None) -> list[StoredRun]:
        return self._runs(_of(repository, pull), StoredRun.state == "active")

    def last_subject(self, repository: str, pull: int) -> str | None:
        has_started = (StoredRun.state != "planning") | _IS_UNREPORTED
        query = select(StoredRun.subject).where(_of(repository, pull), has_started, StoredRun.subject.is_not(None))
        return next(iter(self._run(query.order_by(StoredRun.id.desc()).limit(1))), None)

    def had_seen(self, repository: str, pull: int, sha: str, moment: float) -> bool:
        seen = _of(repository, pull), StoredRun.head == sha, StoredRun.subject != "", StoredRun.received <= moment
        return bool(self._run(select(StoredRun.id).where(*seen).limit(1)))

    def active_runs(self) -> list[StoredRun]:
        return self._runs(StoredRun.state == "active")

    def unreported_runs(self) -> list[StoredRun]:
        return self._runs(_IS_UNREPORTED)

    def last_reported(self, count: int) -> Sequence[StoredRun]:
        return self._run(select(StoredRun).where(StoredRun.headline != "").order_by(StoredRun.id.desc()).limit(count))

    def add_part(self, part: str, run: int, shard: int | None) -> None:
        self._database.add(Part, "id", id=part, run=run, shard=shard)

    def update_part(self, part: str, machine: str, **values: object) -> None:
        """A machine that was given up for dead, and has come back, changes nothing."""
        size = {"size": len(str(values["result"]))} if "result" in values else {}
        mine = Part.id == part, ~Part.done, held_by(self._database, part, machine)
        self._run(update(Part).where(*mine).values(**values, **size, machine=machine))

    def is_held_by(self, part: str, machine: str) -> bool:
        return any(self._run(select(held_by(self._database, part, machine))))

    def part(self, part: str) -> Part:
        return self._parts(Part.id == part)[0]

    def parts_with(self, ids: Sequence[str]) -> list[Part]:
        return self._parts(Part.id.in_(ids))

    def parts_of(self, run: int) -> list[Part]:
        return self._parts(Part.run == run)

    def result(self, part: str) -> str:
        return next(iter(self._run(select(Part.result).where(Part.id == part))), "")

    def beat(self, host: Host) -> None:
        values = {"name": host.name, "is_server": host.is_server, "measures": host.measures, "seen": _NOW}
        self._database.add(Host, "name", **values)
        self._run(update(Host).where(Host.name == host.name).values(values))

    def living_hosts(self, timeout: float) -> list[Host]:
        return [*self._run(select(Host).where(Host.seen >= _NOW - timeout).order_by(Host.name))]

    def served(self, repository: str) -> ServedRepository:
        """It counts as served from the first call on."""
        self._database.add(ServedRepository, "name", name=repository, listed=time.time(), caught_up=time.time())
        found: ServedRepository = self._run(select(ServedRepository).where(ServedRepository.name == repository))[0]
        return found

    def mark_caught_up(self, repository: str, moment: float) -> None:
        self._run(update(ServedRepository).where(ServedRepository.name == repository).values(caught_up=moment))

    def forget(self, before: float, most_bytes: int) -> None:
        """Runs from before then, and the oldest results past a total size. Those yet to be reported keep theirs."""
        old = StoredRun.received < before, StoredRun.state != "active"
        self._run(delete(Part).where(Part.run.in_(select(StoredRun.id).where(*old))))
        # Without its last subject, a pull request would look unmeasured.
        newest = select(func.max(StoredRun.id)).where(StoredRun.subject.is_not(None))
        last = newest.group_by(StoredRun.repository, StoredRun.pull)
        self._run(delete(StoredRun).where(*old, StoredRun.id.not_in(last.correlate(None))))
        ended = Part.run.in_(select(StoredRun.id).where(StoredRun.state == "done", ~_IS_UNREPORTED))
        total = func.sum(Part.size).over(order_by=Part.run.desc()).label("total")
        newest_first = select(Part.id, total).where(ended).subquery()
        self._run(delete(Part).where(Part.id.in_(select(newest_first.c.id).where(newest_first.c.total > most_bytes))))

    def _runs(self, *conditions: ColumnElement[bool]) -> list[StoredRun]:
        return [*self._run(select(StoredRun).where(*conditions).order_by(StoredRun.id))]

    def _parts(self, condition: ColumnElement[bool]) -> list[Part]:
        return [*self._run(select(Part).where(condition).order_by(Part.id))]


def subject_of(sha: str, pull: Pull) -> str:
    return " ".join([sha, *pull.branches_under])


def _of(repository: str, pull: int | None) -> ColumnElement[bool]:
    return (StoredRun.repository == repository) & (StoredRun.pull == pull)
