"""The service's own tables, beside those of DBOS."""

import json
import logging
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from bot.core.errors import InputError
from bot.service.settings import Settings

VERSION = 2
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
    sa.Column("pull", sa.Integer, index=True),  # null for a night
    sa.Column("received", sa.Double),
    sa.Column("started", sa.BigInteger),
    sa.Column("state", sa.Text, index=True),
    sa.Column("stopped", sa.Boolean, default=False),
    sa.Column("subject", sa.Text),
    sa.Column("plan", sa.Text, default=""),
    sa.Column("headline", sa.Text, default=""),
    sa.Column("head", sa.Text),
    sa.Column("refused", sa.Double),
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
    sa.Column("size", sa.BigInteger, default=0),
    sa.Column("result", sa.Text, default=""),
    sa.Column("error_kind", sa.Text),
    sa.Column("shard", sa.Integer),
)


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
                _versions.create(connection, checkfirst=True)
                version = connection.scalar(sa.select(_versions.c.version))
                if version and version > VERSION:
                    raise InputError("the database is from a later release of perfbot: upgrade this machine")
                _tables.create_all(connection)
                if not version:
                    connection.execute(_versions.insert().values(version=VERSION))
                elif version == 1:
                    _upgrade_from_1(connection)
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

    def add(self, table: sa.Table, unique: str, **values: object) -> None:
        """Unless a row has the same value in the `unique` column."""
        insert = sqlite.insert(table) if self.engine.name == "sqlite" else postgresql.insert(table)
        self.run(insert.values(**values).on_conflict_do_nothing(index_elements=[unique]))


def _upgrade_from_1(connection: sa.Connection) -> None:
    """Version 1 kept in ids and in wording what now has columns. It is one transaction, so a kill loses nothing."""
    connection.execute(_versions.update().values(version=2))  # first, as SQLite begins a transaction only at a write
    for column in (runs.c.head, runs.c.refused, parts.c.error_kind, parts.c.shard):
        kind = column.type.compile(connection.dialect)
        connection.execute(sa.text(f"ALTER TABLE {column.table.name} ADD COLUMN {column.name} {kind}"))
    for run in connection.execute(runs.select()).all():
        values: dict[str, object] = {"pull": run.pull or None, "head": (run.subject or "").partition(" ")[0] or None}
        if run.pull and run.headline.startswith("Not reported: "):
            values["refused"] = time.time()
        if not run.pull and run.plan:
            follows = datetime.fromtimestamp(run.received, UTC).isoformat()
            values["plan"] = json.dumps(json.loads(run.plan) | {"follows": follows})
        connection.execute(runs.update().where(runs.c.id == run.id).values(values))
    for part, error, is_suite_error in connection.execute(
        sa.text("SELECT id, error, is_suite_error FROM perfbot_parts")
    ).all():
        top = re.fullmatch(r"run\.\d+\.(?:bisect|(?:night)?(\d+))", part)
        is_conflict = error == "the pull request has a merge conflict"
        values = {
            "shard": top and int(top[1] or 1),
            "error_kind": "suite" if is_suite_error else "conflict" if is_conflict else None,
        }
        connection.execute(parts.update().where(parts.c.id == part).values(values))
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

    return engine
