"""GitHub failing. tests/acceptance/github/flows.py plays many more of the flows."""

import socket
import time

import pytest
from github import GithubException

from bot.github import commits
from bot.github.api import retries
from tests.bot.github.fake_server import impatient
from tests.bot.github.flows import FLOWS, play
from tests.bot.github.project import HARMLESS


@pytest.mark.parametrize("seed", range(len(FLOWS)))
def test_a_flow_under_random_faults(project, seed):
    assert play(project, seed) == []
    assert project.server.faults


@pytest.mark.parametrize("fault", ["502", "502 after", "time-out after", "late", "403"])
@impatient
def test_a_comment_whose_post_fails_is_there_once(project, fault):
    faults = [fault]
    project.server.choose_fault = lambda method, path: (
        faults.pop() if faults and method == "POST" and path.endswith("/comments") else None
    )
    pull = project.open(HARMLESS, draft=True)

    assert (len(project.ask(pull, "/benchmark help")), faults) == (1, [])


def test_a_command_that_breaks_after_it_is_announced_is_settled(project):
    pull = project.open(HARMLESS, draft=True)
    project.server.choose_fault = lambda method, path: "502" if path.endswith("/comments") else None
    project.say(pull, "/benchmark").advance()
    project.server.choose_fault = lambda method, path: None
    project.actions.finish()

    assert project.states(pull.sha) == ["pending", "error"]
    assert "the run failed" in project.report(pull)


def test_a_command_that_the_bot_fails_at_gets_a_reply(project):
    pull = project.open(HARMLESS, draft=True)
    project.server.choose_fault = lambda method, path: "502" if "/pulls/" in path else None

    assert "GitHub failed to read the pull request: 502" in project.ask(pull, "/benchmark")[0]


def test_a_crash_in_the_bot_is_reported(project, monkeypatch):
    monkeypatch.setattr("bot.github.results.findings_of", lambda report: 1 / 0)
    pull = project.open(HARMLESS)
    project.actions.finish()

    assert project.state(pull.sha) == "error"
    assert "a fault in the bot: ZeroDivisionError" in project.report(pull)


@pytest.mark.parametrize(
    ("status", "message", "headers", "pauses"),
    [
        (502, "", {}, [1, 2, 4, 8, 16, 32, 64]),
        (403, "", {"retry-after": "17"}, [17] * 7),
        (403, "", {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1300"}, [301] * 7),
        (403, "You have exceeded a secondary rate limit", {}, [60] * 7),
        (429, "", {}, [60] * 7),
        (403, "Resource not accessible by integration", {"x-ratelimit-remaining": "9"}, []),
        (422, "Validation Failed", {}, []),
    ],
)
def test_it_waits_as_long_as_github_asks(monkeypatch, status, message, headers, pauses):
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "time", lambda: 1000)

    def call():
        raise GithubException(status, {"message": message}, headers)

    with pytest.raises(retries.GitHubError, match=f"GitHub failed to answer: {status}"):
        retries.retrying("answer", call)
    assert slept == pauses


def test_a_fetch_that_stalls_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(commits, "STALL_SECONDS", 1)
    monkeypatch.setattr(retries, "ATTEMPTS", 1)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(retries.GitHubError, match="too slow"):
        commits.fetch(["HEAD"], f"http://127.0.0.1:{silent.getsockname()[1]}/a/b", "token", tmp_path)
