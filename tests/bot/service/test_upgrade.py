"""Version 1 of the database, as its own release left it, with every kind of work in flight."""

import contextlib
import json
import re
import socket
import sqlite3
import time
from pathlib import Path

import sqlalchemy as sa

from bot.service.db.database import Database
from bot.service.db.runs import Store
from bot.service.settings import Settings
from tests.bot.github.project import ANOTHER, HARMLESS, slowed
from tests.bot.service.harness import STAND_IN, postgres, toy_installation, wait_for
from tests.conftest import PROJECT

DUMP = Path(__file__).with_name("version-1.sql").read_text()
EDITS = {
    "closed": {"closed.txt": ""},
    "refused": {"refused.txt": ""},  # measured, and GitHub refused the comment
    "measuring": slowed(3),
    "queued": HARMLESS,
    "bisected": slowed(4),
    "late": ANOTHER,  # its delivery was being handled
}


def _restore(app, commits):
    """With this repository's commits, this host's name and today's date."""
    dump = DUMP.replace("old-host", f"{socket.gethostname()}-label")
    for name, old in re.findall(r"^-- (\w+) ([0-9a-f ]+)$", dump, re.M):
        dump = re.sub(old.replace(" ", "|"), commits[name], dump)
    (data := app.folder / "server").mkdir()
    (data / "machine-name").write_text("label")
    app.clone.git("clone", "--quiet", app.github.remote, data / "clones/acme/compiler")
    with contextlib.closing(sqlite3.connect(data / "queue.sqlite")) as database:
        database.executescript(dump)
    app.query(f"update perfbot_runs set received = {time.time()}")
    app.query(f"update perfbot_repositories set listed = {time.time() + 3600}")  # so catching up hides no lost work


def test_the_work_that_was_in_flight_is_finished(make_repository, matmul_model):
    with toy_installation(make_repository(), matmul_model, PYTHONPATH=str(PROJECT)) as app:
        with app.losing_deliveries():
            pulls = {name: app.open(files, branch=name) for name, files in EDITS.items()}
        _restore(app, {"main": app.github.sha("main")} | {name: pull.sha for name, pull in pulls.items()})

        server = app.serve(program=STAND_IN).ready()

        wait_for(lambda: app.checks(pulls["refused"].sha))
        app.settle()
        assert {name: [check["conclusion"] for check in app.checks(pull.sha)] for name, pull in pulls.items()} == {
            "closed": [],
            "refused": ["success"],
            "measuring": ["failure"],
            "queued": ["success"],
            "bisected": [],
            "late": ["success"],
        }
        assert "1 slower" in app.report(pulls["measuring"])
        assert f"The commit is {pulls['bisected'].sha}" in app.comments(pulls["bisected"], "reply-")[0].body
        [night] = (json.loads(path.read_text()) for path in server.data.glob("history/acme/compiler/runs/*.json"))
        assert (night["verdict"], [point["name"] for point in night["points"]]) == ("ok", ["toy"])
        assert "Not measured: the pull request is closed" in app.page().text
        assert app.query("select 1 from perfbot_parts where error != ''") == app.leftovers() == []


def test_the_same_tables_are_upgraded_on_postgresql(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "old.sqlite")) as database:
        database.executescript(DUMP)
    old, tables = sa.create_engine(f"sqlite:///{tmp_path}/old.sqlite", poolclass=sa.NullPool), sa.MetaData()
    tables.reflect(old, only=lambda name, _: name.startswith("perfbot_"))
    with postgres() as url:
        settings = Settings.model_construct(data=tmp_path, database_url=url.replace(":", "+psycopg:", 1))
        with old.connect() as source, sa.create_engine(settings.database_url, poolclass=sa.NullPool).begin() as copy:
            for table in tables.sorted_tables:
                for column in table.columns:
                    column.type = column.type.as_generic()
                table.create(copy)
                copy.execute(table.insert(), source.execute(table.select()).mappings().all())

        Database(settings).engine.dispose()
        store = Store(database := Database(settings))

        assert [run.pull for run in store.active_runs()] == [3, 4, 5, None]
        assert [run.pull for run in store.unreported_runs()] == [2]
        assert [part.shard for run in (4, 5, 6) for part in store.parts_of(run)] == [1, 1, None, 1, None]
        assert store.had_seen("acme/compiler", 4, store.run(4).job.target.sha, store.run(4).received)
        database.engine.dispose()
