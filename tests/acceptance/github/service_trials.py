"""The long trials of `perfbot serve`: real processes, sandboxes and builds, with the fake GitHub on loopback.

    .venv/bin/pytest tests/acceptance/github/service_trials.py -q -s -p tests.conftest -k NAME

Each prints what it measured, and fails if the service did something wrong. Times are printed, never asserted.
"""

import contextlib
import random
import signal
import tarfile
import time

import numpy as np
import pytest

from bot.system.git import Git
from tests.acceptance.verdicts.live_subject import REVISION
from tests.bot.github.project import ANOTHER, HARMLESS, slowed
from tests.bot.service import scenarios
from tests.bot.service.harness import Installation, postgres, toy_installation, wait_for
from tests.conftest import PROJECT

ROWS = {name: {} for name in "abc"}


def _is_racing(app):
    return app.query("select 1 from perfbot_parts where not done and progress like '%done]%'")


def test_a_real_slowdown(make_repository, tmp_path):
    repository = make_repository()
    Git(PROJECT).run("archive", "--output", tmp_path / "source.tar", REVISION)
    with tarfile.open(tmp_path / "source.tar") as source:
        source.extractall(repository.root, filter="data")
    repository.write_suite({"mobilenet": {"source": "zoo:mobilenetv2"}})
    repository.commit()
    with contextlib.closing(Installation(repository)) as app:
        app.serve().ready()
        path, start = "compiler/kernels/gemm/schedule.py", time.monotonic()
        worse = (repository.root / path).read_text().replace("rows, vectors = min(tiles", "rows, vectors = max(tiles")
        pull = app.open({path: worse})
        check = app.ended(pull.sha, seconds=900)
        print(f"\n{app.report(pull)}\n\nFrom the webhook to the check run: {time.monotonic() - start:.0f} s")
        assert (check["conclusion"], check["output"]["title"]) == ("failure", "Not recommended to merge: 1 slower")
        assert check["output"]["summary"].strip() == app.report(pull)
        app.settle()
        assert app.leftovers() == []


@pytest.mark.parametrize("clients", [4, 16])
def test_a_flood_of_deliveries(make_repository, matmul_model, clients):
    with toy_installation(make_repository(), matmul_model, {f"row{n}": {} for n in range(5)}) as app:
        app.serve().ready()
        pull = app.open(HARMLESS)
        wait_for(lambda: _is_racing(app))
        seconds, distinct = scenarios.flood(app, pull, 1000, clients)
        refused = scenarios.bad_requests(app)
        assert _is_racing(app)
        print(f"\nMedian, 99th percentile and worst, in ms: {np.quantile(seconds, [0.5, 0.99, 1]).round(4) * 1000}")
        for kind, (status, took) in refused.items():
            print(f"{kind}: {status} in {took * 1000:.0f} ms")
        assert all(400 <= status < 500 for status, _ in refused.values())
        assert scenarios.stored_deliveries(app, pull) == 1 + distinct
        app.settle(seconds=600)
        assert [check["conclusion"] for check in app.github.checks.values()] == ["success"]
        assert app.leftovers() == []


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_kills_and_an_outage(make_repository, matmul_model, database):
    chance = random.Random(database)
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(postgres()) if database == "postgres" else ""
        app = stack.enter_context(toy_installation(make_repository(), matmul_model, ROWS, PERFBOT_DATABASE_URL=url))
        server = app.serve("--no-measure" if url else "--measure").ready()
        for _ in range(2 if url else 0):
            app.add_worker().ready()
        rows, expected, interrupted = stack.enter_context(scenarios.RowWatch(app)), [], 0
        outage = stack.enter_context(contextlib.ExitStack())
        for kill in range(20):
            if kill == 10:  # a job is under way, and another will arrive
                outage.enter_context(app.outage())
            elif kill == 15:
                outage.close()
            if kill % 6 == 0:
                is_slower = kill == 6
                server.ready()
                pull = app.open({f"{kill}.txt": ""} | (slowed(3) if is_slower else {}))
                expected.append((pull, "failure" if is_slower else "success"))
            time.sleep(chance.uniform(0, 1.5) if kill % 12 == 0 else chance.uniform(0, 18))
            interrupted += bool(app.query("select 1 from perfbot_parts where not done and size > 0"))
            (victim := chance.choice(app.processes)).kill()
            victim.start()
        app.settle(seconds=900)
        for pull, conclusion in expected:
            assert [check["conclusion"] for check in app.checks(pull.sha)] == [conclusion], app.report(pull)
            assert len(app.comments(pull)) == 1
        print(f"\n{len(expected)} jobs, {len(rows.first)} rows, {app.server.faults.total()} requests failed")
        print(f"{interrupted} of 20 kills came while a part had some rows settled and others to go")
        assert rows.changed == set() and len(rows.first) == len(expected) * len(ROWS)
        assert app.leftovers() == []


def test_a_worker_that_comes_back_late(make_repository, matmul_model):
    with postgres() as url:
        settings = {"PERFBOT_DATABASE_URL": url, "PERFBOT_WORKER_TIMEOUT": "3"}
        with toy_installation(make_repository(), matmul_model, **settings) as app:
            server, worker = app.serve("--no-measure").ready(), app.add_worker().ready()
            pull = app.open(HARMLESS)
            wait_for(lambda: _is_racing(app))
            worker.popen.send_signal(signal.SIGSTOP)
            wait_for(lambda: "No word from" in server.log)
            worker.popen.send_signal(signal.SIGCONT)
            assert app.ended(pull.sha)["conclusion"] == "success"
            app.settle()
            assert app.leftovers() == []


def test_limits(make_repository, matmul_model):
    thread = "threading.Thread(target=time.sleep, args=[9], daemon=True)"
    threads = f"import threading, time; [{thread}.start() for _ in range(20000)]"
    builds = {
        "wrote more than the limit": 'for n in 1 2 3 4; do fallocate -l 500M "$HOME/$n"; done; sleep 60',
        "can't start new thread": f"python -c '{threads}'",
        "time limit": "yes",
    }
    with toy_installation(make_repository(), matmul_model, PERFBOT_CACHE_GB="1", PERFBOT_TIME_LIMIT="40") as app:
        server = app.serve().ready()
        app.push_to("main", memory_limit_gb=0.3)
        pulls = {cause: app.open({"build.sh": build}) for cause, build in builds.items()}
        pulls["out of memory"] = app.open({}, options={"fault": "memory", "armed": True})
        for cause, pull in pulls.items():
            assert app.ended(pull.sha, seconds=300)["conclusion"] == "failure" and cause in app.report(pull)
        assert sum(path.lstat().st_size for path in (server.data / "caches").rglob("*")) < 2**30


def test_added_rows_a_bisect_and_a_night(make_repository, matmul_model):
    with toy_installation(make_repository(), matmul_model) as app:
        server = app.serve().ready()
        suite = (app.clone.root / "suite.toml").read_text()
        pull = app.open({"suite.toml": suite + "\n" + suite.replace('name = "toy"', 'name = "mine"')})
        assert app.ended(pull.sha)["conclusion"] == "success" and "mine (PR)" in app.report(pull)
        assert not list(server.data.glob("caches/acme/compiler/shared/perfbot/cases/*"))

        pull = app.open(HARMLESS, draft=True)
        app.push(pull, slowed(3))
        culprit = pull.sha
        app.push(pull, ANOTHER)
        assert f"The commit is {culprit}" in app.reply(pull, "/benchmark bisect", seconds=300)

        app.settle()
        app.push_to("main", race_peers=True)
        app.query("update perfbot_repositories set listed = listed - 86400")
        server.kill()
        server.environment["PERFBOT_NIGHTLY_AT"] = time.strftime("%H:%M", time.gmtime())
        server.start().ready()
        wait_for(lambda: "dashboards/acme/compiler/" in app.page().text, 300)
        [night] = server.data.glob("history/acme/compiler/runs/*.json")
        assert '"peers":{"onnxruntime"' in night.read_text() and '"errors":[]' in night.read_text()
        app.settle()
        assert app.leftovers() == []
