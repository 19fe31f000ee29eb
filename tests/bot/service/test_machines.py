"""Real builds and races in the real sandbox. They are in one file, as a machine measures one thing at a time."""

import json
import secrets
import socket
from pathlib import Path

import pytest

from tests.bot.github.project import HARMLESS
from tests.bot.service import scenarios
from tests.bot.service.harness import need_sandbox, postgres, toy_installation, wait_for

HOSTILE = Path(__file__).with_name("hostile.py").read_text()


@pytest.fixture(autouse=True)
def sandbox():
    need_sandbox()


def _processes_naming(text):
    def names(process):
        try:
            return text.encode() in (process / "cmdline").read_bytes()
        except OSError:
            return False

    return [process for process in Path("/proc").glob("[0-9]*") if names(process)]


def test_a_hostile_pull_request_gets_nowhere(make_repository, matmul_model, tmp_path):
    for folder in ("home", "outside"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder).chmod(0o777)  # so that only the sandbox stands in the way
    (tmp_path / "home/planted").write_text("planted")
    rows = {"toy": {}, "forged": {"options": {"fault": "forge"}}}
    with (
        toy_installation(make_repository(), matmul_model, rows, HOME=str(tmp_path / "home")) as app,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        server, marker = app.serve().ready(), secrets.token_hex(8)
        targets = {"key": "key.pem", "home": "home", "outside": "outside", "data": server.data}
        targets = {name: str(tmp_path / path) for name, path in targets.items()}
        targets |= {"port": listener.getsockname()[1], "marker": marker}
        backend = HOSTILE.replace("TARGETS = {}", f"TARGETS = {targets!r}")
        pull = app.open({"backend.py": backend, "build.sh": "python backend.py"})

        assert app.ended(pull.sha)["conclusion"] == "failure"
        failures = {row["name"]: row["failures"]["head"] for row in app.page("samples/run.1.1.json").json()["rows"]}
        done = json.loads(failures["toy"]["message"].removeprefix("RuntimeError: "))
        assert done["build"] == done["run"] == ["write its own folder", "start a process"]
        assert _processes_naming(marker) == list((tmp_path / "outside").iterdir()) == []
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert "its times can't be believed" in failures["forged"]["message"]
        app.settle()
        stored = b"".join(path.read_bytes() for path in server.data.glob("queue.sqlite*"))
        assert [token for token in app.github.tokens if token.encode() in stored] == []
        assert app.leftovers() == []


def test_two_workers_share_a_job_and_one_finishes_what_the_other_leaves(make_repository, matmul_model):
    with postgres() as url:
        settings = {"PERFBOT_DATABASE_URL": url, "PERFBOT_WORKER_TIMEOUT": "3"}
        # The base crashes on two of the rows, so they need only two launches.
        suite = {"a": {"options": {"fault": "crash"}}, "b": {"options": {"fault": "crash"}}, "c": {}}
        with toy_installation(make_repository(), matmul_model, suite, **settings) as app:
            app.push_to("main", options={"armed": True})
            started = [app.serve("--no-measure"), app.add_worker(), app.add_worker()]
            workers = {process.ready().name: process for process in started}
            with scenarios.RowWatch(app) as rows:
                pull = app.open(HARMLESS, options={})
                lost = wait_for(lambda: rows.machines.get((1, "a")))
                workers[lost].kill()
                check = app.ended(pull.sha)
            assert check["conclusion"] == "failure" and check["output"]["summary"].strip() == app.report(pull)
            assert "Check before merging: 2 not compared" in app.report(pull)
            assert rows.machines[1, "b"] == rows.machines[1, "c"] != lost
            assert rows.changed == set()
            assert _processes_naming(str(workers[lost].data)) == []
            app.settle()
            assert app.leftovers() == []
