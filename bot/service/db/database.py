"""The service's own tables, beside those of DBOS."""

import json
import logging
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import OperationalError, SQLAlchemyError
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from bot.core.errors import InputError
from bot.github.jobs import JOB_JSON, Job
from bot.github.outcomes import ErrorKind
from bot.nightly.plan import Night
from bot.service.settings import Settings

VERSION = 2
_log = logging.getLogger(__name__)


class _Row(DeclarativeBase):
    registry = orm.registry(type_annotation_map={str: sa.Text, float: sa.Double})


class _Version(_Row):
    __tablename__ = "perfbot_version"

    version: Mapped[int] = mapped_column(primary_key=True)


class Host(_Row):
    """One `perfbot serve` process."""

    __tablename__ = "perfbot_machines"

    name: Mapped[str] = mapped_column(primary_key=True)
    is_server: Mapped[bool]
    measures: Mapped[bool]
    seen: Mapped[float | None]  # on the database's clock, as the hosts' own may differ


class ServedRepository(_Row):
    __tablename__ = "perfbot_repositories"

    name: Mapped[str] = mapped_column(primary_key=True)
    listed: Mapped[float]  # when it was first served
    caught_up: Mapped[float]  # up to when its events are known


class StoredRun(_Row):
    __tablename__ = "perfbot_runs"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    repository: Mapped[str]
    pull: Mapped[int | None] = mapped_column(index=True)  # None for a night
    received: Mapped[float]
    started: Mapped[int] = mapped_column(sa.BigInteger)  # never before that of the pull request's earlier runs
    state: Mapped[Literal["planning", "active", "done"]] = mapped_column(sa.Text, index=True)
    stopped: Mapped[bool] = mapped_column(default=False)
    subject: Mapped[str | None]  # the head and base branch that it gives a status; empty once they have moved on
    head: Mapped[str | None]
    plan: Mapped[str] = mapped_column(default="")  # a Job or a Night
    headline: Mapped[str] = mapped_column(default="")
    refused: Mapped[float | None]  # since when GitHub has been refusing its result

    @property
    def job(self) -> Job:
        return JOB_JSON.validate_json(self.plan)

    @property
    def night(self) -> Night:
        return Night.model_validate_json(self.plan)


class Part(_Row):
    __tablename__ = "perfbot_parts"

    id: Mapped[str] = mapped_column(primary_key=True)  # of its work in the queue, too
    run: Mapped[int] = mapped_column(index=True)
    shard: Mapped[int | None]  # None for a race that another part has asked for
    machine: Mapped[str] = mapped_column(default="")
    progress: Mapped[str] = mapped_column(default="")
    done: Mapped[bool] = mapped_column(default=False)
    error: Mapped[str] = mapped_column(default="")
    error_kind: Mapped[ErrorKind | None] = mapped_column(sa.Text)
    result: Mapped[str] = mapped_column(default="", deferred=True)  # until it is done, the settled rows
    size: Mapped[int] = mapped_column(sa.BigInteger, default=0)  # of the result, which is read only if asked for

    @property
    def failure(self) -> str:
        """Of a part that has left the queue."""
        return self.error if self.done else "its work was lost, as machines kept stopping while they did it"


class Database:
    def __init__(self, settings: Settings) -> None:
        file, url = settings.data / "queue.sqlite", settings.database_url
        try:
            self.engine = _postgres(url) if url else _sqlite(file)
            with self.engine.begin() as connection:
                if url:  # machines may start at once
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0x70657266)))
                elif (damage := connection.scalar(sa.text("PRAGMA quick_check(1)"))) != "ok":
                    raise ValueError(" ".join(damage.split()))
                _Row.metadata.tables[_Version.__tablename__].create(connection, checkfirst=True)
                version = connection.scalar(sa.select(_Version.version))
                if version and version > VERSION:
                    raise InputError("the database is from a later release of perfbot: upgrade this machine")
                _Row.metadata.create_all(connection)
                if not version:
                    connection.execute(sa.insert(_Version).values(version=VERSION))
                elif version == 1:
                    _upgrade_from_1(connection)
        except (SQLAlchemyError, ValueError) as error:
            where = "PERFBOT_DATABASE_URL" if url else file
            advice = "" if url or isinstance(error, OperationalError) else "; restore it, or remove it to start afresh"
            raise InputError(f"cannot open the database at {where}: {getattr(error, 'orig', error)}{advice}") from error

    def run(self, statement: sa.Executable) -> Sequence[Any]:
        """A query's first column. Like DBOS, it waits for a database that is away, so it must be safe to repeat."""
        while True:
            try:
                with orm.Session(self.engine, expire_on_commit=False) as session, session.begin():
                    result = session.execute(statement, execution_options={"synchronize_session": False})
                    return result.scalars().all() if isinstance(statement, sa.Select) else []
            except OperationalError as error:
                _log.warning("The database failed, and will be tried again: %s", error.orig)
                time.sleep(5)

    def add(self, table: type[_Row], unique: str, **values: object) -> None:
        """Unless a row has the same value in the `unique` column."""
        insert = sqlite.insert(table) if self.engine.name == "sqlite" else postgresql.insert(table)
        self.run(insert.values(**values).on_conflict_do_nothing(index_elements=[unique]))


def _upgrade_from_1(connection: sa.Connection) -> None:
    """Version 1 kept in ids and in wording what now has columns. It is one transaction, so a kill loses nothing."""
    connection.execute(sa.update(_Version).values(version=2))  # first, as SQLite begins a transaction only at a write
    for column in (StoredRun.head, StoredRun.refused, Part.error_kind, Part.shard):
        kind = column.type.compile(connection.dialect)
        connection.execute(sa.text(f"ALTER TABLE {column.class_.__tablename__} ADD COLUMN {column.key} {kind}"))
    for run in connection.execute(sa.select(StoredRun)).all():
        values: dict[str, object] = {"pull": run.pull or None, "head": (run.subject or "").partition(" ")[0] or None}
        if run.pull and run.headline.startswith("Not reported: "):
            values["refused"] = time.time()
        if not run.pull and run.plan:
            follows = datetime.fromtimestamp(run.received, UTC).isoformat()
            values["plan"] = json.dumps(json.loads(run.plan) | {"follows": follows})
        connection.execute(sa.update(StoredRun).where(StoredRun.id == run.id).values(values))
    for part, error, is_suite_error in connection.execute(
        sa.text("SELECT id, error, is_suite_error FROM perfbot_parts")
    ).all():
        top = re.fullmatch(r"run\.\d+\.(?:bisect|(?:night)?(\d+))", part)
        is_conflict = error == "the pull request has a merge conflict"
        values = {
            "shard": top and int(top[1] or 1),
            "error_kind": "suite" if is_suite_error else "conflict" if is_conflict else None,
        }
        connection.execute(sa.update(Part).where(Part.id == part).values(values))
    connection.execute(sa.text("ALTER TABLE perfbot_parts DROP COLUMN is_suite_error"))


def _postgres(url: str) -> sa.Engine:
    # Without these, a lost link would hang, and a machine that vanishes in a transaction would keep its locks.
    timeouts = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
    arguments = timeouts | {"options": "-c idle_in_transaction_session_timeout=60s"}
    return sa.create_engine(url, connect_args=arguments, pool_pre_ping=True, max_overflow=20, hide_parameters=True)


def _sqlite(file: Path) -> sa.Engine:
    url, arguments = sa.URL.create("sqlite", database=str(file)), {"timeout": 30, "isolation_level": "IMMEDIATE"}
    engine = sa.create_engine(url, connect_args=arguments, pool_size=20, max_overflow=-1, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")  # so that no reader holds up a delivery
        connection.execute("PRAGMA synchronous=FULL")  # a delivery that was answered must outlast a power cut
        connection.execute("PRAGMA foreign_keys=ON")  # DBOS deletes by cascade

    @sa.event.listens_for(engine, "handle_error")
    def outlast_a_full_disk(context: ExceptionContext) -> None:
        """DBOS tries again only after a lost connection. Otherwise its work would stay taken until a restart."""
        if getattr(context.original_exception, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            context.is_disconnect, context.invalidate_pool_on_disconnect = True, False

    @sa.event.listens_for(engine, "invalidate")
    def release_the_write_lock(connection: Any, *_: object) -> None:
        connection.rollback()  # closing alone keeps the lock until the last cursor is garbage-collected

    return engine
