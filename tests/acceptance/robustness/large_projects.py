"""Long pull requests, long histories and large suites, with the fake GitHub on loopback.

    .venv/bin/pytest tests/acceptance/robustness/large_projects.py -q -s -p tests.conftest -k NAME

Timings of models are made up, except in `commits_in_the_commands`, so that the bot's own time shows.
Each prints what it measured, and fails if a result is wrong. Times are printed, never asserted.
"""

import contextlib
import subprocess
import time
from datetime import UTC, datetime

import pytest

from bot.nightly.night import join, record
from bot.nightly.plan import plan_night
from bot.nightly.races import measure_night
from tests.acceptance.nightly.dashboard_scale import open_first_page, write_history
from tests.bot.github.project import ANOTHER, BACKEND, slowed, toy_project
from tests.bot.nightly.simulated import World
from tests.bot.service.harness import STAND_IN, toy_installation, wait_for
from tests.conftest import PROJECT

COMMITS, CULPRIT = 50_000, 31_337
ROWS = [f"model-{index:03}-batch-1" for index in range(300)]


@contextlib.contextmanager
def timed(what, server=None):
    before, start = len(server.requests) if server else 0, time.monotonic()
    yield
    asked = [path for _, path in server.requests[before:] if path.startswith("/api/")] if server else []
    print(f"\n{what}: {time.monotonic() - start:.2f} s" + (f", {len(asked)} requests" if server else ""), end="")


def _talk_through(project, comments, finish):
    pull = project.open(slowed(4), draft=True)
    for index in range(comments):
        project.github.add_comment(pull.number, f"person-{index % 50}", "A remark of the usual length. " * 15)
    project.change(pull, "ready_for_review", draft=False)
    finish()
    with timed(f"{comments} comments, a push", project.server):
        project.push(pull, ANOTHER)
        finish()
    for words in ("", " help", " cancel", " accept it is worth it"):
        if "accept" in words:
            time.sleep(1)  # so that it is later than the report
        with timed(f"{comments} comments, /benchmark{words}", project.server):
            project.say(pull, f"/benchmark{words}")
            finish()
    assert "The status passes" in project.report(pull) and project.leftovers() == []


@pytest.mark.parametrize("comments", [0, 1000, 10_000])
def test_comments_under_actions(make_repository, matmul_model, comments):
    with toy_project(make_repository(), matmul_model, {}) as project:
        project.make_up_samples()
        _talk_through(project, comments, project.actions.finish)


@pytest.mark.parametrize("comments", [0, 1000, 10_000])
def test_comments_in_the_service(make_repository, matmul_model, comments):
    with toy_installation(make_repository(), matmul_model, PYTHONPATH=str(PROJECT)) as app:
        app.serve(program=STAND_IN).ready()
        _talk_through(app, comments, app.settle)


def add_commits(repository, count, culprit):
    """Each edits one of 500 files, and one of them slows the backend down. Gives that one's SHA."""
    script = []
    for index in range(1, count + 1):
        files = slowed(3) if index == culprit else {f"source/{index % 500}.txt": f"Edit {index}\n"}
        script.append(f"commit refs/heads/main\ncommitter Ada <ada@example.invalid> {1_800_000_000 + index} +0000\n")
        script.append("data 6\nChange\n" + ("from refs/heads/main^0\n" if index == 1 else ""))
        script += [f"M 644 inline {path}\ndata {len(text.encode())}\n{text}\n" for path, text in files.items()]
    subprocess.run(["git", "fast-import", "--quiet"], input="".join(script).encode(), cwd=repository.root, check=True)
    repository.git("reset", "--quiet", "--hard")
    return repository.git("rev-parse", f"main~{count - culprit}")


@pytest.mark.parametrize(("count", "culprit"), [(50, 31), (COMMITS, CULPRIT)])
def test_commits_in_the_commands(make_repository, matmul_model, tmp_path, count, culprit):
    repository, history = make_repository(), ("--history", tmp_path / "history")
    repository.environment = {name: text for name, text in repository.environment.items() if "GITHUB" not in name}
    repository.configure(backend="backend", build="true", resolution="40%", nightly_suite="suite.toml")
    repository.write_suite({"toy": {"source": matmul_model}})
    first = repository.commit({"backend.py": BACKEND})
    assert repository.perfbot("nightly", *history).returncode == 0
    sha = add_commits(repository, count, culprit)
    with timed(f"{count} commits, bisect"):
        run = repository.perfbot("bisect", first, "main", "--format", "json")
    print(f", {run.stderr.count('Racing')} races", end="")
    assert run.report["commit"] == sha
    with timed(f"{count} commits, a night that bisects them all"):
        run = repository.perfbot("nightly", *history, "--format", "json")
    assert [attribution["key"] for attribution in run.report["found"]] == [sha]
    with timed(f"{count} commits, a night with nothing new"):
        assert repository.perfbot("nightly", *history).returncode == 0
    with timed(f"{count} commits, dashboard"):
        assert repository.perfbot("dashboard", *history, "--out", tmp_path / "site").returncode == 0


@pytest.mark.parametrize("count", [50, COMMITS])
def test_commits_in_the_service(make_repository, matmul_model, count):
    with toy_installation(make_repository(), matmul_model, PYTHONPATH=str(PROJECT)) as app:
        first = app.clone.git("rev-parse", "main")
        sha = add_commits(app.clone, count, count * CULPRIT // COMMITS)
        app.clone.git("push", "--quiet", app.github.remote, "main")
        server = app.serve(program=STAND_IN).ready()
        with timed(f"{count} commits, a pull request"):
            pull = app.open(ANOTHER)
            assert app.ended(pull.sha)["conclusion"] == "success"
        with timed(f"{count} commits, the first clone and a bisect of them all"):
            assert f"The commit is {sha}" in app.reply(pull, f"/benchmark bisect base={first}")
        app.settle()
        app.query("update perfbot_repositories set listed = listed - 86400")
        server.kill()
        server.environment["PERFBOT_NIGHTLY_AT"] = f"{datetime.now(UTC):%H:%M}"
        server.start().ready()
        with timed(f"{count} commits, a night"):
            wait_for(lambda: "dashboards/acme/compiler/" in app.page().text)


@pytest.mark.parametrize("rows", [30, 300])
def test_rows_at_night(make_repository, tmp_path, rows):
    world, runs = World(tmp_path, ROWS[:rows]), []
    nights = {"the first": {}, "a quiet one": {}, "every row slower": dict.fromkeys(world.rows, 1.1)}
    for what, slowdowns in nights.items():
        _, culprit, _ = world.commit(), world.commit(**slowdowns), world.commit()
        with timed(f"{rows} rows, {what}"):
            night = plan_night(world.racer, state := world.state(), "HEAD")
            run = join(world.git, night, [measure_night(world.racer, night.shard(each)) for each in night.shards])
            runs.append(record(run, state, world.history, world.git, None))
        print(f", {len(night.shards)} shards, {len(run.model_dump_json()) / 2**20:.1f} MB", end="")
    assert len(state.open[culprit].open) == rows
    points = [point.model_copy(update={"peers": {"onnxruntime": 1.1}}) for point in runs[1].points]
    write_history(tmp_path / "year", [runs[1].model_copy(update={"points": points})], 365)
    with timed(f"{rows} rows, the dashboard of a year"):
        assert make_repository().perfbot("dashboard", "--history", tmp_path / "year", "--out", "site").returncode == 0
    print(", usable in {:.2f} s, charts at {:.2f} s".format(*open_first_page(tmp_path / "repository/site")), end="")


@pytest.mark.parametrize("rows", [30, 300])
def test_rows_in_a_comment(make_repository, matmul_model, rows):
    """Every row is slower, in made-up samples that take the place of the measuring job's."""
    names = ROWS[:rows]

    with toy_project(make_repository(), matmul_model, {}) as project:
        project.make_up_samples(names)
        project.clone.write_suite({name: {"source": "toy.onnx"} for name in names})
        project.push_to("main")
        pull = project.open(slowed(2))
        project.run.advance()
        project.actions.finish("workflow_run")
        project.run.finish()
        with timed(f"{rows} rows, the report", project.server):
            project.actions.finish()
        [comment] = project.comments(pull, "report ")
        print(f", {len(project.github.artifacts)} shards, {len(comment.body.encode())} bytes", end="")
        assert f"{rows} slower" in comment.body and names[-1] in comment.body
        project.ask(pull, "/benchmark accept it is worth it")
        assert project.state(pull.sha) == "success"
