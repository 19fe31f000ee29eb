"""Simulated nights, told to the fake GitHub over HTTP."""

import contextlib
from unittest import mock

import cmarkgfm
import pytest
from github import Auth

from bot.github.acceptance import Acceptance, Finding
from bot.github.api.client import Client
from bot.github.api.retries import GitHubError
from bot.github.comments import ACCEPTED, Thread
from tests.bot.github.fake_github import BOT, NAME, FakeGitHub, Issue, Pull
from tests.bot.github.fake_server import FakeServer


@pytest.fixture
def server(world):
    with (
        contextlib.closing(FakeServer(FakeGitHub(world.git.root, None))) as server,
        mock.patch("bot.github.api.retries.FIRST_PAUSE", 0.001),
    ):
        server.github.tokens["token"] = dict.fromkeys(("contents", "issues", "pull-requests"), "write")
        world.night()
        yield server
    assert server.violations == []


@pytest.fixture
def client(server):
    return Client(f"{server.github.url}/api/v3", NAME, Auth.Token("token"), BOT)


def merge(server, sha):
    server.github.pulls[1] = Pull(1, "feature", "main", sha, sha, "author", False, False, "closed")
    server.github.merged[sha] = 1


def states(server):
    return [issue.state for issue in server.github.issues.values()]


def test_one_issue_and_one_comment_until_it_recovers(world, server, client):
    culprit = world.commit("<img src=x> @octocat `x`", a=1.1, b=1.05)
    merge(server, culprit)
    world.night(client)
    world.commit()
    world.night(client)

    [issue], [comment] = server.github.issues.values(), server.github.comments.values()
    assert issue.title.startswith("a is slower (-9.") and issue.title.endswith(f"and 1 more since {culprit[:7]}")
    assert "<code>&lt;img src=x&gt; @octocat `x`</code>" in cmarkgfm.github_flavored_markdown_to_html(issue.body)
    assert "Reproduce" in issue.body and comment.body.endswith(f"/issues/{issue.number}")

    world.commit(a=1 / 1.1)
    world.night(client)
    assert (issue.state, issue.title[:11]) == ("open", "b is slower")
    world.commit(b=1 / 1.05)
    world.night(client)
    assert (states(server), f"Recovered by {world.head}" in issue.body) == (["closed"], True)

    issue.state = "open"  # a person disagrees
    world.night(client)
    assert (states(server), len(server.github.comments)) == (["open"], 1)


def test_closing_the_issue_as_not_planned_accepts_the_step(world, server, client):
    culprit = world.commit(a=1.2)
    server.github.issues[1] = Issue(1, "stranger", "Mine", f"<!-- perfbot:1 {culprit} open -->", "closed")
    world.night(client)
    assert states(server) == ["closed", "open"]
    list(server.github.issues.values())[1].close()

    assert world.night(client).accepted == {culprit: ["slower:a"]}
    world.commit()
    assert (world.night(client).verdict, world.state().open, states(server)) == ("ok", {}, ["closed", "closed"])


@pytest.mark.parametrize(
    ("reason", "by"), [("completed", "maintainer"), ("duplicate", "maintainer"), ("not_planned", "stale[bot]")]
)
@pytest.mark.parametrize("fault", [{"a": 1.2}, {"builds": False}])
def test_an_issue_that_is_closed_in_any_other_way_reopens_while_its_cause_lasts(
    world, server, client, reason, by, fault
):
    world.commit(**fault)
    while not server.github.issues:
        world.night(client)
    [issue] = server.github.issues.values()
    issue.close(reason, by)
    assert (world.night(client).accepted, states(server)) == ({}, ["open"])

    issue.close(reason, by)
    world.commit(a=1 / fault.get("a", 1))
    assert (world.night(client).accepted, states(server), world.state().open) == ({}, ["closed"], {})


@pytest.mark.parametrize("nights_between", [0, 1])
def test_closing_accepts_only_what_the_issue_showed(world, server, client, nights_between):
    culprit = world.commit(a=1.2, b=1.2)
    world.rows, world.suite = ["a"], "other"
    world.night(client)
    next(iter(server.github.issues.values())).close()
    for _ in range(nights_between):
        world.night(client)
    world.rows, world.suite = ["a", "b"], None

    assert (world.night(client).verdict, states(server)) == ("regression", ["open"])
    assert list(world.state().open[culprit].open) == ["slower:b"]


@pytest.mark.parametrize(("factor", "issues"), [(1.1, []), (1.3, ["open"])])
def test_what_was_accepted_in_the_pull_request_is_not_raised_unless_it_is_worse(world, server, client, factor, issues):
    merge(server, world.commit(a=factor))
    finding = Finding(row="a", kind="slower", verdict="regression", amount=0.09, limit=0.11)
    Thread(client, 1).write(f"{ACCEPTED}7", "Accepted", Acceptance(who="ada", why="Correctness", findings=[finding]))

    run = world.night(client)

    assert (states(server), len(server.github.comments)) == (issues, 1 + len(issues))
    assert run.verdict == ("regression" if issues else "ok")


def test_three_failed_nights_open_one_issue(world, server, client):
    world.commit(builds=False)
    seen = [(world.night(client).verdict, states(server)) for _ in range(4)]
    assert seen == [("error", []), ("error", []), ("error", ["open"]), ("error", ["open"])]
    assert "the build failed" in next(iter(server.github.issues.values())).body

    world.commit()
    world.night(client)
    assert states(server) == ["closed"]


def test_an_outage_loses_nothing_and_a_lost_answer_repeats_nothing(world, server, client):
    merge(server, world.commit(a=1.1))
    server.choose_fault = lambda method, path: "502"
    with pytest.raises(GitHubError):
        world.night(client)
    server.choose_fault = lambda method, path: "502 after" if method == "POST" else None

    world.night(client)

    assert (states(server), len(server.github.comments), world.races) == (["open"], 1, [])
