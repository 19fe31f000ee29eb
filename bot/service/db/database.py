"""The service's own tables, beside those of DBOS."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from bot.core.errors import InputError
from bot.service.settings import Settings

VERSION = 1
_log = logging.getLogger(__name__)
_tables = sa.MetaData()

_versions = sa.Table("perfbot_version", _tables, sa.Column("version", sa.Integer, primary_key=True))
machines = sa.Table(
    "perfbot_machines",
    _tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("is_server", sa.Boolean),
    sa.Column("measures", sa.Boolean),
    sa.Column("seen", sa.Double),  # on the database's clock, as the machines' own may differ
)
repositories = sa.Table(
    "perfbot_repositories",
    _tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("listed", sa.Double),
    sa.Column("caught_up", sa.Double),
)
runs = sa.Table(
    "perfbot_runs",
    _tables,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("key", sa.Text, unique=True),
    sa.Column("repository", sa.Text),
    sa.Column("pull", sa.Integer, index=True),
    sa.Column("received", sa.Double),
    sa.Column("started", sa.BigInteger),
    sa.Column("state", sa.Text, index=True),
    sa.Column("stopped", sa.Boolean, default=False),
    sa.Column("subject", sa.Text),
    sa.Column("plan", sa.Text, default=""),
    sa.Column("headline", sa.Text, default=""),
    sqlite_autoincrement=True,
)
parts = sa.Table(
    "perfbot_parts",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("run", sa.Integer, index=True),
    sa.Column("machine", sa.Text, default=""),
    sa.Column("progress", sa.Text, default=""),
    sa.Column("done", sa.Boolean, default=False),
    sa.Column("error", sa.Text, default=""),
    sa.Column("is_suite_error", sa.Boolean, default=False),
    sa.Column("size", sa.BigInteger, default=0),
    sa.Column("result", sa.Text, default=""),
)


class Database:
    def __init__(self, settings: Settings) -> None:
        file, url = settings.data / "queue.sqlite", settings.database_url
        try:
            self.engine = _postgres(url) if url else _sqlite(file, "NORMAL")
            self._durable_engine = self.engine if url else _sqlite(file, "FULL")
            with self.engine.begin() as connection:
                if url:  # machines may start at once
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(0x70657266)))
                elif (damage := connection.scalar(sa.text("PRAGMA quick_check(1)"))) != "ok":
                    raise ValueError(" ".join(damage.split()))
                _versions.create(connection, checkfirst=True)
                version = connection.scalar(sa.select(_versions.c.version))
                if version and version > VERSION:
                    raise InputError("the database is from a later release of perfbot: upgrade this machine")
                _tables.create_all(connection)
                if not version:
                    connection.execute(_versions.insert().values(version=VERSION))
        except (SQLAlchemyError, ValueError) as error:
            where = "PERFBOT_DATABASE_URL" if url else file
            advice = "" if url or isinstance(error, OperationalError) else "; restore it, or remove it to start afresh"
            raise InputError(f"cannot open the database at {where}: {getattr(error, 'orig', error)}{advice}") from error

    def run(self, statement: sa.Executable) -> Sequence[Any]:
        """Like DBOS, it waits for a database that is away. So each statement must be safe to repeat."""
        while True:
            try:
                with self.engine.begin() as connection:
                    result = connection.execute(statement)
                    return result.all() if isinstance(statement, sa.Select) else []
            except OperationalError as error:
                _log.warning("The database failed, and will be tried again: %s", error.orig)
                time.sleep(5)

    @contextlib.contextmanager
    def durably(self) -> Iterator[sa.Connection]:
        """A transaction for what can't be worked out again. On SQLite, no other waits for the disk."""
        with self._durable_engine.begin() as connection:
            yield connection

    def add(self, table: sa.Table, unique: str, **values: object) -> None:
        """Unless a row has the same value in the `unique` column."""
        insert = sqlite.insert(table) if self.engine.name == "sqlite" else postgresql.insert(table)
        self.run(insert.values(**values).on_conflict_do_nothing(index_elements=[unique]))


def _postgres(url: str) -> sa.Engine:
    # Without these, a lost link would hang, and a machine that vanishes in a transaction would keep its locks.
    timeouts = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}
    arguments = timeouts | {"options": "-c idle_in_transaction_session_timeout=60s"}
    return sa.create_engine(url, connect_args=arguments, pool_pre_ping=True, max_overflow=20, hide_parameters=True)


def _sqlite(file: Path, synchronous: str) -> sa.Engine:
    url, arguments = sa.URL.create("sqlite", database=str(file)), {"timeout": 30, "isolation_level": "IMMEDIATE"}
    engine = sa.create_engine(url, connect_args=arguments, pool_size=20, max_overflow=-1, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")  # so that no reader holds up a delivery
        connection.execute(f"PRAGMA synchronous={synchronous}")
        connection.execute("PRAGMA foreign_keys=ON")  # DBOS deletes by cascade

    @sa.event.listens_for(engine, "handle_error")
    def outlast_a_full_disk(context: ExceptionContext) -> None:
        """DBOS tries again only after a lost connection. Otherwise its work would stay taken until a restart."""
        if getattr(context.original_exception, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            context.is_disconnect, context.invalidate_pool_on_disconnect = True, False

    return engine
