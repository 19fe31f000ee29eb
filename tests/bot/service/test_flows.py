"""One server on SQLite, with made-up timings. The tests share it, each with pull requests of its own."""

import json
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest
import requests

from tests.bot.github.project import ANOTHER, HARMLESS, lfs_contents, needs_lfs, slowed
from tests.bot.service import scenarios
from tests.bot.service.harness import STAND_IN, signed, toy_installation, wait_for
from tests.conftest import PROJECT, Repository

HOLD = {"hold": ""}
QUEUE = "refs/heads/gh-readonly-queue"


@pytest.fixture(scope="module")
def installation(tmp_path_factory, bot_environment, matmul_model):
    repository = Repository(tmp_path_factory.mktemp("service") / "repository", bot_environment)
    repository.root.mkdir()
    repository.git("init", "--quiet", "--initial-branch=main")
    settings = {"PERFBOT_TRUSTED": "@Friend", "PYTHONPATH": str(PROJECT)}
    with toy_installation(repository, matmul_model, **settings) as app:
        app.serve(program=STAND_IN).ready()
        yield app


@pytest.fixture
def app(installation):
    yield installation
    installation.settle()
    assert installation.leftovers() == []


def _is_held(app):
    """Its commits have been fetched, so a fault from now on can only stop its report."""
    return app.query(
        "select 1 from perfbot_parts where run = (select max(id) from perfbot_runs) and progress like 'Holding%'"
    )


def _title(app, pull):
    return "".join(check["output"]["title"] for check in app.checks(pull.sha)[-1:])


def test_a_slowdown_fails_the_check_and_a_maintainer_can_run_it_again_or_accept_it(app):
    pull = app.open(slowed(3))
    check = app.ended(pull.sha)
    assert (check["conclusion"], check["output"]["title"]) == ("failure", "Not recommended to merge: 1 slower")
    assert check["output"]["summary"].strip() == app.report(pull)
    app.press_rerun(check, sender="triager")
    app.press_rerun(check)
    app.ended(pull.sha, 2)
    app.settle()
    app.say(pull, "/benchmark accept it is worth it")
    app.settle()
    assert [each["conclusion"] for each in app.checks(pull.sha)] == ["failure", "success"]
    assert "**-66." in app.checks(pull.sha)[-1]["output"]["summary"]


def test_runs_wait_in_order_and_stop_when_they_become_pointless(app):
    first = app.open(HOLD)
    wait_for(lambda: _title(app, first) == "Measuring")
    old, stale = first.sha, app.run
    second = app.open(HARMLESS | HOLD)
    wait_for(lambda: _title(app, second) == "Queued: number 1")
    third = app.open(ANOTHER | HOLD, draft=True)
    app.say(third, "/benchmark")
    wait_for(lambda: _title(app, third) == "Queued: number 1")  # a command goes first
    assert f"acme/compiler#{third.number}" in app.page().text

    app.push(first, {"hold": None})
    app.post(stale + b" ", signed("pull_request", stale + b" "))  # out of order
    assert app.ended(old)["conclusion"] == "cancelled"
    app.change(second, "closed", state="closed")
    assert app.ended(second.sha)["output"]["title"] == "Not measured: the pull request is closed"
    assert "Cancelled 1 run" in app.reply(third, "/benchmark cancel")
    assert app.ended(first.sha)["conclusion"] == "success"
    assert len(app.checks(old)) == 1


def test_a_strangers_fork_waits_for_a_maintainer_who_has_seen_its_head(app):
    pull = app.open(HARMLESS, fork=True)
    assert app.ended(pull.sha)["conclusion"] == "action_required"
    assert f"/benchmark {pull.sha}" in app.report(pull)
    with app.losing_deliveries():
        app.push(pull, ANOTHER)
    assert "may be newer than your comment" in app.reply(pull, "/benchmark")
    app.change(pull, "synchronize")
    app.ended(pull.sha)
    app.say(pull, "/benchmark", author="author")
    app.say(pull, "/benchmark")
    assert app.ended(pull.sha, 2)["conclusion"] == "success"

    for sender in ("author", "maintainer"):  # "Re-run all checks", which names no pull request for a fork
        suite = {"head_sha": pull.sha, "pull_requests": []}
        app.trigger("check_suite", {"action": "rerequested", "check_suite": suite, "sender": {"login": sender}})
    app.ended(pull.sha, 3)

    copy = app.github.pulls[pull.number + 1] = replace(pull, number=pull.number + 1, author="stranger")
    app.change(copy, "opened")
    app.settle()
    assert [check["conclusion"] for check in app.checks(pull.sha)] == ["action_required", "success", "success"]
    assert f"/benchmark {pull.sha}" in app.comments(copy)[0].body

    pull.author = "friend"
    app.push(pull, {"third.txt": ""})
    assert app.ended(pull.sha)["conclusion"] == "success"


def test_a_check_stays_with_its_pull_request_when_another_with_that_head_cancels_it(app):
    pull = app.open(HOLD | {"shared.txt": ""})
    wait_for(lambda: _title(app, pull) == "Measuring")
    copy = app.github.pulls[pull.number + 1] = replace(pull, number=pull.number + 1)
    app.say(copy, "/benchmark cancel")
    check = dict(app.ended(pull.sha))
    for each in pull, copy:  # or a later test's catching up would measure it, and be held for ever
        app.change(each, "closed", state="closed")
    assert (check["conclusion"], check["external_id"]) == ("cancelled", str(pull.number))


def test_an_entry_of_the_merge_queue_can_be_run_again(app):
    app.enqueue(app.open({"queued.txt": ""}, draft=True))
    ref, entry = app.github.git("for-each-ref", "--format=%(refname) %(objectname)", QUEUE).split()
    app.press_rerun(app.ended(entry))
    assert app.ended(entry, 2)["conclusion"] == "success"
    app.github.git("update-ref", "-d", ref)


def test_a_conflict_is_named_and_does_not_pass_where_failed_runs_do(app):
    pull = app.open({"clash.txt": "ours"}, draft=True)
    app.push_to("clashing", {"clash.txt": "theirs"}, fail_on=["regression"])
    app.change(pull, "ready_for_review", draft=False, base="clashing")
    assert app.ended(pull.sha)["conclusion"] == "failure"
    assert "Resolve the conflict with `clashing`" in app.report(pull)


def test_deliveries_are_stored_once_and_bad_ones_are_refused(app):
    pull = app.open({"flood.txt": ""})
    _, distinct = scenarios.flood(app, pull, 10)
    assert scenarios.stored_deliveries(app, pull) == 1 + distinct
    statuses = [status for status, _ in scenarios.bad_requests(app).values()]
    assert statuses == [400, 400, 400, 400, 413, 401, 401, 401, 413]
    unlisted = app.run.replace(b"acme/compiler", b"acme/other")
    assert app.post(unlisted, signed("pull_request", unlisted)).text.startswith("nothing to do")
    app.settle()
    assert len(app.checks(pull.sha)) == 1


def test_the_pages_are_not_on_the_listener_for_webhooks(app):
    assert scenarios.is_healthy(app)
    assert requests.get(f"http://127.0.0.1:{app.port}/", timeout=30).status_code == 404
    assert app.page().ok and app.page("assets/site.css").ok
    assert app.page(headers={"Host": "rebound.example.invalid"}).status_code == 400


def test_bisect_names_the_commit(app):
    pull = app.open(HARMLESS, draft=True)
    app.push(pull, slowed(3))
    culprit = pull.sha
    app.push(pull, ANOTHER)
    assert f"The commit is {culprit}" in app.reply(pull, "/benchmark bisect toy")
    assert app.checks(pull.sha) == []


def test_a_base_from_elsewhere_stays_out_of_the_shared_cache(app):
    other, pull = app.open({"other.txt": ""}, fork=True, draft=True), app.open({"mine.txt": ""}, draft=True)
    cache = app.processes[0].data / f"caches/acme/compiler/pull-{pull.number}-base"
    for base, has_own_cache in ((app.github.sha("main"), False), (other.sha, True)):
        assert "OK to merge" in app.reply(pull, f"/benchmark base={base}")
        assert cache.exists() == has_own_cache


def test_the_layer_below_in_a_stack_is_not_trusted_before_or_after_it_is_joined(app):
    def base_of_last_run():
        return json.loads((app.folder / "last-task.json").read_text())["owners"]["base"]

    assert app.ended(app.open({"plain.txt": ""}).sha) and base_of_last_run() == "trusted"
    app.open({"lower.txt": ""}, branch="lower", draft=True, fail_on=[])
    upper = app.open(slowed(5), branch="upper", base="lower")
    assert (app.ended(upper.sha)["conclusion"], base_of_last_run()) == ("success", f"pull-{upper.number}-base")
    assert (app.processes[0].data / f"caches/acme/compiler/pull-{upper.number}-base").exists()

    app.change(upper, "stacked", stack="main")
    wait_for(lambda: [check["conclusion"] for check in app.checks(upper.sha)] == ["success", "failure"])
    assert base_of_last_run() == f"pull-{upper.number}-base"


@needs_lfs
def test_a_private_repositorys_lfs_content_is_fetched_for_the_sandbox(app):
    with app.holding():
        pull = app.open(app.in_lfs("weights.bin", b"new"))
        wait_for(lambda: lfs_contents(app.processes[0].data) == {b"new"})
    assert app.ended(pull.sha)["conclusion"] == "success"


def test_samples_that_cannot_be_judged_yet_do_not_pass_as_a_failed_run(app):
    app.push_to("lenient", fail_on=["regression"])
    with app.holding():
        pull = app.open(slowed(6), base="lenient")
        wait_for(lambda: _title(app, pull) == "Measuring" and _is_held(app))
        app.server.choose_fault = lambda method, path: "suspended" if path.endswith("suite.toml") else None
    assert app.ended(pull.sha)["conclusion"] == "failure"
    app.server.choose_fault = lambda *_: None

    wait_for(lambda: "1 slower" in _title(app, pull))


@pytest.mark.parametrize(
    ("refused", "fork", "conclusion"),
    [
        ("", False, "success"),
        ("/comments", False, "success"),
        ("/contents", False, "success"),
        ("/check-runs", True, "action_required"),
    ],
)
def test_a_result_that_github_refuses_is_published_once_it_stops(app, refused, fork, conclusion):
    def refuse():
        app.server.choose_fault = lambda method, path: "suspended" if refused in path else None

    if fork:  # it is answered without being measured
        refuse()
    with app.holding():
        pull = app.open({"refused.txt": refused}, fork=fork)
        wait_for(lambda: fork or (_title(app, pull) == "Measuring" and _is_held(app)))
        refuse()
    wait_for(lambda: app.query("select 1 from perfbot_runs where headline like 'Not reported%'"))
    app.server.choose_fault = lambda *_: None

    wait_for(lambda: not app.query("select 1 from perfbot_runs where headline like 'Not reported%' or state != 'done'"))
    assert [check["conclusion"] for check in app.checks(pull.sha)] == [conclusion]
    assert app.checks(pull.sha)[0]["output"]["summary"].strip() == app.report(pull)


def test_after_a_kill_and_an_outage_it_catches_up_and_makes_up_for_the_night(app):
    refused = app.open({"refused.txt": ""}, draft=True)
    app.server.choose_fault = lambda *_: "suspended"
    app.say(refused, "/benchmark help")
    app.enqueue(refused)
    app.settle()
    app.server.choose_fault = lambda *_: None
    [server], held = app.processes, app.open({"held.txt": ""} | HOLD)
    wait_for(lambda: _title(app, held) == "Measuring")
    server.kill()
    old = held.sha
    with app.losing_deliveries():
        app.push(held, {"hold": None})
        missed = app.open({"missed.txt": ""})
        app.enqueue(missed)
        entries = app.github.git("for-each-ref", "--format=%(objectname)", QUEUE).split()
        app.say(missed, "/benchmark help")
        app.github.add_comment(missed.number, "maintainer", "/benchmark").updated = "2099-01-01T00:00:00Z"  # edited
    app.query("update perfbot_repositories set listed = listed - 86400")
    server.environment["PERFBOT_NIGHTLY_AT"] = f"{datetime.now(UTC):%H:%M}"
    with app.outage():
        server.start().ready()
        time.sleep(1)  # far longer than the stand-in's usual eight attempts

    assert [app.ended(sha)["conclusion"] for sha in (old, held.sha, missed.sha, *entries)] == [
        "cancelled",
        *["success"] * 4,
    ]
    wait_for(lambda: "dashboards/acme/compiler/" in app.page().text)
    app.settle()
    assert "toy" in app.page("dashboards/acme/compiler/").text
    assert len(list(server.data.glob("history/acme/compiler/runs/*.json"))) == 1
    assert len(app.comments(refused, "reply-")) == 1
    assert len(app.comments(missed, "reply-")) == len(app.checks(missed.sha)) == 1
