import contextlib
import os
import sqlite3
import subprocess
import threading
import time
from dataclasses import fields
from functools import partial
from ipaddress import IPv4Address, IPv4Network
from unittest import mock

import pytest
import sqlalchemy as sa
from dbos import DBOS
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.compare.request import Choices, Request
from bot.core.errors import InputError, RunError
from bot.github.api.events import Changed, Commented, Queued
from bot.github.command_parser import parse_command
from bot.github.jobs import JOB_JSON, Job
from bot.measure.client import Timed, doubt
from bot.nightly.plan import Night
from bot.nightly.racer import Racer
from bot.service.context import Context
from bot.service.db.database import Database, Host
from bot.service.db.queues import Priority, QueueItem, Queues
from bot.service.db.runs import Store
from bot.service.runs.searches import search, start_night
from bot.service.settings import read_settings
from bot.service.web.webhook import Delivery, Rerun, Touched
from bot.service.worker.caches import DiskLimit, WorkerCache
from bot.service.worker.measure import Measurer
from bot.service.worker.sandbox import OuterSandbox, closed_networks
from bot.service.worker.task import Task
from tests.bot.github.test_status import TARGET
from tests.bot.nightly.simulated import World
from tests.bot.service.harness import wait_for

SHA = "a" * 40


@pytest.fixture
def read(monkeypatch, tmp_path):
    def read(**changes):
        values = {"WEBHOOK_SECRET": "s", "APP_ID": "1", "PRIVATE_KEY_FILE": tmp_path / "key", "REPOSITORIES": "a/b"}
        for name, value in (values | changes).items():
            monkeypatch.setenv(f"PERFBOT_{name}", str(value))
        return read_settings(tmp_path, is_server=True, measures=True)

    return read


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WEBHOOK_SECRET", " "),
        ("REPOSITORIES", ""),
        ("REPOSITORIES", "a/.."),
        ("DATABASE_URL", "mysql://user:password@127.0.0.1/db"),
        ("DATABASE_URL", "postgresql://user:my@password@127.0.0.1/db"),
        ("DATABASE_URL", "postgresql://user:password/db"),
        ("SANDBOX_ENV", "HTTPS_PROXY=http://user:password@127.0.0.1"),
        ("NIGHTLY_AT", "25:00"),
        ("CACHE_GB", "nan"),
        ("SANDBOX_ENV", "PERFBOT_WEBHOOK_SECRET"),
        ("SANDBOX_PATHS", "relative"),
        ("TRUSTED", "ada # no longer bob"),
        ("APP_ID", "123 # ours"),
    ],
)
def test_a_bad_setting_is_named(read, name, value):
    with pytest.raises(InputError, match=f"^PERFBOT_{name}") as raised:
        read(**{name: value})
    assert "password@" not in str(raised.value)


def test_a_misspelt_setting_names_the_right_one(read):
    assert read(DATABASE_PORT="tcp://127.0.0.1:80", WEBHOOK_SERVICE_HOST="127.0.0.1")
    with pytest.raises(InputError, match="did you mean PERFBOT_REPOSITORIES"):
        read(REPOSITORIES="", REPOSITORY="a/b")


def test_a_path_may_hold_spaces(read, tmp_path):
    (folder := tmp_path / "my models").mkdir()
    assert read(SANDBOX_PATHS=f"{folder}, {tmp_path}").sandbox_paths == [folder, tmp_path]


def test_a_list_may_be_typed_loosely(read):
    assert read(REPOSITORIES=" a/b, Acme/c.d,\r\n").listed("acme/C.D") == "Acme/c.d"
    assert read(REPOSITORIES="a/b,A/B").repositories == ["A/B"]  # or each night and missed command would run twice


@pytest.mark.parametrize("rest", ["u:p%40:/?@127.0.0.1:5/d?sslmode=require", "u@[::1]:5/d", "/d?host=/run/postgresql"])
def test_a_database_url_may_have_any_usual_form(read, rest):
    assert read(DATABASE_URL=f"postgres://{rest}").database_url == f"postgresql+psycopg://{rest}"


@pytest.fixture
def broken_tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    for tool in ("bwrap", "slirp4netns", "git", "unshare", "setpriv", "prlimit", "ip"):
        (folder / tool).write_text("#!/bin/sh\necho []" if tool == "ip" else "#!/bin/sh\necho not permitted; exit 1")
        (folder / tool).chmod(0o755)
    return folder


def test_it_refuses_a_sandbox_that_is_missing_or_broken_or_shows_the_key(read, monkeypatch, tmp_path, broken_tools):
    def check(path, **changes):
        with monkeypatch.context() as patched:
            patched.setenv("PATH", str(path))
            sandbox = OuterSandbox(read(SANDBOX_ENV="PATH", **changes))
        sandbox.check(tmp_path)

    with pytest.raises(InputError, match="apt-get install bubblewrap"):
        check(tmp_path)
    with pytest.raises(InputError, match=r"does not work .*not permitted.* user namespaces.*bwrap-userns-restrict"):
        check(broken_tools)
    with pytest.raises(InputError, match="the private key is in"):
        check(broken_tools, SANDBOX_PATHS=tmp_path)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, 2**24 - 1), st.integers(8, 32), st.integers(0, 2**24 - 1))
def test_an_opened_network_opens_nothing_else_and_never_the_machine(start, length, offset):
    first = IPv4Address("10.0.0.0")
    opened, own = IPv4Network((first + start, length), strict=False), IPv4Network(first + start)
    closed = closed_networks([own], [opened])
    for address in (first + offset, first + start, opened[0], opened[-1]):
        assert any(address in network for network in closed) == (address not in opened or address in own)


@pytest.mark.parametrize(
    "event",
    [
        Changed(1, SHA),
        Queued(1, SHA, SHA),
        Commented(1, 2, "a", "/benchmark", "2026-01-01T00:00:00Z"),
        Rerun(SHA, "a", 1),
        Rerun(SHA, "a"),
        Touched(1),
    ],
)
def test_a_stored_delivery_comes_back_as_the_same_kind(event):
    stored = {name: value for name, value in vars(event).items() if value is not None}
    delivery = Delivery.model_validate({"version": 1, "key": "k", "repository": "a/b", "received": 0, "event": stored})
    assert type(Delivery.model_validate_json(delivery.model_dump_json()).event) is type(event)


def test_old_runs_and_results_are_forgotten_but_never_an_active_one(read):
    store = Store(database := Database(read()))
    for key, received, state in (
        ("a", 0, "active"),
        ("b", 0, "done"),
        ("e", 0, "done"),
        ("c", 9, "done"),
        ("d", 9, "done"),
    ):
        run = store.begin_run(key, "a/b", 1, received)
        store.update_run(run.id, state=state, subject="head" if key in "be" else None)
        store.add_part(key, run.id, 1)
    database.run(sa.text("update perfbot_parts set result = '12345', size = 5"))
    store.forget(before=5, most_bytes=7)
    assert [key for key in "abcde" if store.run_for(key)] == ["a", "c", "d", "e"]
    assert [key for key in "abcde" if store.result(key)] == ["a", "d"]


def test_a_database_from_a_later_release_is_left_alone(read):
    Database(read()).run(sa.text("update perfbot_version set version = version + 1"))
    with pytest.raises(InputError, match="later release"):
        Database(read())


@pytest.mark.parametrize("offset", [0, 3 * 4096])
def test_a_damaged_database_is_refused_at_the_start(read, tmp_path, offset):
    Database(read()).engine.dispose()
    with (tmp_path / "queue.sqlite").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 4096)
    with pytest.raises(InputError, match="restore it, or remove it"):
        Database(read())


def test_a_write_that_meets_a_full_disk_gives_up_the_lock_at_once(database, tmp_path):
    database.run(sa.text("create table ballast (data)"))
    with database.engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count = 1").close()
        cursor = connection.connection.cursor()  # such as one that waits for the garbage collector
        cursor.execute("insert into ballast values (1) returning data").fetchall()
        cursor.execute("select name from sqlite_master")
        with pytest.raises(sa.exc.OperationalError, match="disk is full"):
            connection.exec_driver_sql("insert into ballast values (zeroblob(100000)) returning data")

        with contextlib.closing(sqlite3.connect(tmp_path / "queue.sqlite", timeout=0)) as other:
            other.execute("begin immediate")


def test_the_queue_goes_on_once_a_full_disk_has_room_again(context, database):
    is_full, errors, done = threading.Event(), [], []
    sa.event.listen(database.engine, "handle_error", lambda failed: errors.append(str(failed.original_exception)))

    @sa.event.listens_for(database.engine, "checkout")
    def limit_the_file(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {1 if is_full.is_set() else 2**30}")

    def handle(name):
        done.append(name)
        if name == "first":
            is_full.set()

    context.queues.launch({"show": handle})
    database.run(sa.text("create table ballast (data)"))  # so that recording the end of an item takes new pages
    grow = "insert into ballast values (zeroblob(100000))"
    database.run(sa.text(f"create trigger grow after insert on operation_outputs begin {grow}; end"))
    context.queues.add_once(QueueItem("show", "a/b", 1, "first", ["first"]))
    wait_for(lambda: "database or disk is full" in errors)
    is_full.clear()
    context.queues.add_once(QueueItem("show", "a/b", 1, "second", ["second"]))

    wait_for(lambda: "second" in done, 30)
    assert database.run(
        sa.select(sa.column("status")).select_from(sa.text("workflow_status where workflow_uuid = 'first'"))
    ) == ["SUCCESS"]
    assert done == ["first", "second"]


def test_running_all_checks_again_does_not_wait_for_a_night(context):
    handled, night_may_end = [], threading.Event()
    context.queues.launch({"start-night": night_may_end.wait, "start": handled.append})
    context.queues.add_once(QueueItem("start-night", "a/b", None, "night", []))
    context.queues.add_once(Delivery.of("a/b", Rerun(SHA, "ada"), "pressed").queue_item())
    try:
        wait_for(lambda: handled, 30)
    finally:
        night_may_end.set()
    context.queues.wait_for("night")


def test_caches_are_trimmed_oldest_first_whatever_a_build_has_left(tmp_path):
    caches = WorkerCache(tmp_path, 5 * 2**19)
    root = caches.folder("a/b", None) / "perfbot"
    for age, name in enumerate(("cases/new", "tools/pull-2", "tools/pull-1", "builds/files/abandoned", "workers/w")):
        (root / name / "locked").mkdir(parents=True)
        (root / name / "locked/file").write_bytes(os.urandom(2**20))
        (root / name / "locked").chmod(0)
        (root / name / "link").symlink_to(tmp_path)
        (root / name / "bad link").symlink_to("x" * 300)
        os.utime(root / name, (0, time.time() - 1000 * age))
    os.utime(root / "tools/pull-1", (0, time.time() + 10**6))
    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=root / "workers/w", check=True)
    caches.trim()
    assert sorted(path.parent.name for path in tmp_path.glob("caches/**/locked")) == ["new", "pull-2"]
    assert list((tmp_path / "caches/.scratch").iterdir()) == []


def test_a_task_may_write_only_so_much(tmp_path, monkeypatch):
    caches, free = WorkerCache(tmp_path, 2**30), iter([9, 9, 9, 7, 7, 0])
    monkeypatch.setattr(caches, "_free", lambda: next(free) * 2**30)
    caches.begin()
    caches.check()
    for cause in ("more than the limit", "nearly full"):
        with pytest.raises(DiskLimit, match=cause):
            caches.check()


def _turns(claimed, unclaimed):
    return [Timed(int(claimed * 1e6), int((claimed + each) * 1e6)) for each in unclaimed]


@pytest.mark.parametrize(
    ("head", "is_doubted"),
    [
        (_turns(20, [0.2] * 30), False),
        (_turns(20, [0.2, 9, 9] * 10), False),  # a neighbour took the core between most turns
        (_turns(20, [0.2, *[3] * 29]), True),
        (_turns(20, [-5, *[0.2] * 29]), True),
    ],
)
def test_claimed_times_are_held_against_the_clock(head, is_doubted):
    assert bool(doubt(head, _turns(20, [0.2] * 30), 0)) == is_doubted


@pytest.fixture
def database(read):
    return Database(read())


@pytest.fixture
def context(read, database):
    with mock.patch.dict("bot.service.db.queues._POLL_SECONDS", turns=0.02, searches=0.02, measuring=0.02):
        yield Context(read(), Host(name="here"), mock.Mock(), Store(database), Queues(database, "here"))
    DBOS.destroy(destroy_registry=True)


def test_a_night_that_cannot_fetch_says_so_and_the_dashboard_is_not_left_green(context, tmp_path):
    world = World(tmp_path)
    world.history.path = context.settings.data / "history/a/b"
    world.night()
    context.app.client.return_value = None
    with mock.patch.object(Context, "_fetch", side_effect=RunError("no such repository")):
        start_night(context, "a/b", "night")
    run = context.store.run_for("night")
    assert (run.state, run.headline) == ("done", "Not measured: no such repository")
    assert "run failed" in (context.settings.sites / "a/b/badge.svg").read_text()
    assert "no such repository" in (context.settings.sites / "a/b/index.html").read_text()


def test_a_night_does_not_trust_the_commits_that_it_searches(context):
    commit, tasks = {"sha": SHA, "title": "t", "author": "a", "time": "2026-01-01T00:00:00Z"}, []
    run = context.store.begin_run("night", "a/b", None, 0)
    context.store.update_run(run.id, plan=Night(commit=commit, anchor=SHA).model_dump_json())
    context.queues.launch({"search": partial(search, context), "measure": lambda _, task: tasks.append(task)})
    with mock.patch.multiple(
        "bot.service.runs.searches",
        _nightly_racer=lambda *_: Racer(*[None] * 6),
        measure_night=lambda racer, _: racer.measure(Request(base=SHA, head="b" * 40), None),
    ):
        context.add_part("search", "shard", run.id, 1, Priority.NIGHT)
        context.queues.wait_for("shard")
    assert [Task.model_validate_json(task).owners for task in tasks] == [{"base": "trusted", "head": "night-1"}]


def test_only_the_host_that_holds_a_part_can_end_it_and_it_does_so_once(context, tmp_path):
    def fetch(*_):
        context.store.update_part("part", "given up for dead", done=True, error="a late end", result="late")
        raise RunError("its end")

    task = Task(repository="a/b", request=Request(base=SHA, head=SHA), owners={"base": "pull-1", "head": "pull-1"})
    measurer = Measurer(context, None, WorkerCache(tmp_path, 2**30))
    context.queues.launch({"measure": lambda *arguments: [measurer.measure(*arguments) for _ in range(2)]})
    with (
        mock.patch.object(Context, "_fetch", side_effect=fetch) as fetched,
        mock.patch("bot.service.worker.measure._MACHINE_LOCK", f"\0perfbot-test-{os.getpid()}"),
    ):
        context.add_part("measure", "part", 1, 1, Priority.PUSH, task.model_dump_json())
        context.queues.wait_for("part")
    assert (context.store.part("part").error, context.store.result("part"), fetched.call_count) == ("its end", "", 1)


def test_every_choice_of_a_command_reaches_the_worker():
    command = parse_command(["toy suite=quick resolution=5% base.a=1 head.b=2"])
    assert all(getattr(command, each.name) for each in fields(Choices)), "give the command a value for each"
    job = Job(target=TARGET, base=SHA, head=SHA, alone=False, shards=1, runner="any", **command.choices())

    request = JOB_JSON.validate_json(JOB_JSON.dump_json(job)).request(1)
    task = Task.model_validate_json(Task(repository="a/b", request=request, owners={}).model_dump_json())

    assert task.request.choices() == command.choices() | {"models": ["toy"]}
