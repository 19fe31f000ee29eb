"""`/benchmark`, from the comment to the reply."""

import json

import pytest

from tests.bot.github.project import ANOTHER, HARMLESS, slowed


@pytest.fixture(autouse=True)
def made_up_samples(project):
    """test_faults.py and test_workflows.py have commands that really measure."""
    project.make_up_samples()


@pytest.fixture
def slow_pull(project):
    pull = project.open(slowed(4))
    project.actions.finish()
    assert project.state(pull.sha) == "failure"
    return pull


def planned(run):
    return json.loads(run.advance().results["plan"]["outputs"]["job"])


def test_it_reacts_at_once_measures_a_fork_or_a_draft_and_sets_the_status(project):
    pull = project.open(HARMLESS, fork=True, draft=True)
    project.server.requests.clear()
    project.say(pull, f"Looks fine to me.\r\n\r\n /Benchmark  {pull.sha.upper()} \r\nThanks!").advance()
    assert project.said.reactions == {"eyes"}
    assert [path.rpartition("/")[2] for _, path in project.server.requests[:2]] == ["permission", "reactions"]
    assert project.report(pull).startswith("> ⏳")

    project.actions.finish()
    assert project.states(pull.sha) == ["pending", "success"]
    assert project.report(pull).startswith("## ✅ OK to merge")
    assert len(project.comments(pull)) == 1
    assert "nothing to accept" in project.ask(pull, "/benchmark accept all")[0]


@pytest.mark.parametrize("author", ["triager", "stranger", "ghost"])
def test_it_needs_write_permission_and_says_so_once(project, author):
    pull = project.open(HARMLESS, draft=True)

    [refusal] = project.ask(pull, "/benchmark", author)
    assert "needs write permission" in refusal
    assert project.ask(pull, "/benchmark accept mine", author) == []
    assert (project.said.reactions, project.states(pull.sha)) == ({"-1"}, [])


def test_a_permission_that_cannot_be_read_allows_nothing(project):
    pull = project.open(HARMLESS, draft=True)
    project.server.choose_fault = lambda method, path: "502" if path.endswith("permission") else None

    assert (project.ask(pull, "/benchmark"), project.states(pull.sha)) == ([], [])


@pytest.mark.parametrize(("body", "author"), [("> /benchmark", "admin"), ("hi", "admin"), ("/benchmark", "some[bot]")])
def test_what_is_no_command_causes_no_request(project, body, author):
    pull = project.open(HARMLESS, draft=True)

    assert (project.ask(pull, body, author), project.server.requests) == ([], [])


def test_help_and_mistakes_get_replies_with_the_valid_values(project):
    pull = project.open(HARMLESS, draft=True)
    replies = {
        "help": "/benchmark accept REASON",
        "bisect toy": "bisect needs `perfbot serve`",
        "tyo": "did you mean 'toy'? (valid: toy)",
        "cancle": "did you mean /benchmark cancel?",
        "suite=quik": "did you mean 'quick'? (valid: suite.toml, ",
        "suite=../../etc/suite.toml": "is neither bundled nor a file",
        "base=nowhere": "a branch such as main",
        "resolution=3": "such as 3%",
        "resolutoin=3%": "did you mean 'resolution'?",
        pull.sha[:7]: pull.sha,
        "1" * 40: pull.sha,
        "accept because": "there is no report",
        "cancel": "Nothing is running",
    }
    for command, expected in replies.items():
        [reply] = project.ask(pull, f"/benchmark {command}")
        assert expected in reply
    assert project.states(pull.sha) == []


@pytest.mark.parametrize(
    ("words", "sets_status"),
    [
        ("resolution=10%", True),
        ("SUITE=Suite.toml base=main resolution=40%", True),
        ("resolution=50%", False),
        ("TO*", False),
        ("suite=quick", False),
        ("base=release", False),
        ("head.armed=false", False),
        ("base.armed=false", False),
    ],
)
def test_only_the_configured_run_or_a_finer_one_may_set_the_status(project, words, sets_status):
    project.push_to("release", ANOTHER)
    pull = project.open(HARMLESS, draft=True)
    run = project.say(pull, f"/benchmark {words}")

    assert (planned(run)["ticket"]["aside"] is None) == sets_status
    run.cancelled = True
    project.actions.finish()
    assert project.states(pull.sha) == (["pending", "error"] if sets_status else [])


def test_any_other_run_gets_its_own_reply_and_disturbs_nothing(project):
    pull = project.open(slowed(4))
    automatic = project.run.advance()
    project.actions.finish("workflow_run")
    other = project.say(pull, f"/benchmark TOY base={pull.sha} head.armed=false").advance()
    automatic.finish()
    project.actions.finish("workflow_run")
    report = project.report(pull)

    other.finish()
    [reply] = project.comments(pull, "reply-")
    assert "OK to merge" in reply.body
    assert "(`armed=false`)" in reply.body
    assert (automatic.conclusion, project.states(pull.sha)) == ("success", ["pending", "failure"])
    assert (project.report(pull), len(project.comments(pull))) == (report, 2)


def test_the_configured_run_replaces_the_automatic_one_and_a_push_replaces_it(project):
    pull = project.open(HARMLESS)
    automatic, old_sha = project.run.advance(), pull.sha
    project.actions.finish("workflow_run")
    asked = project.say(pull, "/benchmark").advance()
    assert automatic.cancelled

    project.push(pull, slowed(4)).advance()
    project.actions.finish("workflow_run")
    assert asked.cancelled
    project.actions.finish()
    assert (project.state(old_sha), project.state(pull.sha)) == ("error", "failure")
    assert "1 slower" in project.report(pull)


def test_cancel_stops_every_run_of_this_pull_request_and_no_other(project):
    other = project.open(HARMLESS, branch="other")
    bystander = project.run.advance()
    pull = project.open(slowed(4))
    automatic = project.run.advance()
    project.actions.finish("workflow_run")
    non_gating = project.say(pull, "/benchmark toy").advance()

    project.say(pull, "/benchmark CANCEL").finish()
    assert [run.cancelled for run in (automatic, non_gating, bystander)] == [True, True, False]
    assert project.state(pull.sha) == "error"
    assert project.comments(pull)[-1].body.endswith("Cancelled 2 runs.")
    project.actions.finish()
    assert (project.state(pull.sha), project.state(other.sha)) == ("error", "success")


def test_accept_is_recorded_and_outlasts_a_push_until_something_gets_worse(project, slow_pull):
    [record] = project.ask(slow_pull, "/benchmark accept The old kernel was Wrong")
    assert project.state(slow_pull.sha) == "success"
    assert f"`maintainer` accepted, at `{slow_pull.sha[:7]}`: toy -" in record
    assert "Reason: `The old kernel was Wrong`" in record
    banner, _, report = project.report(slow_pull).partition("\n\n")
    assert "accepted by `maintainer`" in banner
    assert report.startswith("## 🔴")

    project.push(slow_pull, slowed(3))
    project.actions.finish()
    assert project.github.statuses[-1]["description"].startswith("Accepted by maintainer")
    assert (project.state(slow_pull.sha), project.comments(slow_pull, "alert-")) == ("success", [])

    project.push(slow_pull, slowed(16))
    project.actions.finish()
    assert (project.state(slow_pull.sha), len(project.comments(slow_pull, "alert-"))) == ("failure", 1)
    assert project.report(slow_pull).startswith("## 🔴")


def test_accept_takes_only_a_report_that_the_maintainer_could_have_read(project):
    pull = project.open(slowed(4))
    early = project.say(pull, "/benchmark accept whatever comes")
    project.run.finish()
    project.actions.finish("workflow_run")
    early.finish()
    assert "the report changed after you asked" in project.comments(pull)[-1].body

    old_sha, _ = pull.sha, project.push(pull, slowed(3))
    project.say(pull, "/benchmark accept the old report").finish()
    assert "there is no report" in project.comments(pull)[-1].body
    assert (project.state(old_sha), project.state(pull.sha)) == ("failure", None)
    project.run.cancelled = True
    project.actions.finish()
    assert "a run that failed can't be accepted" in project.ask(pull, "/benchmark accept anyway")[0]


def test_findings_that_are_too_many_to_remember_cannot_be_accepted(project, monkeypatch):
    monkeypatch.setattr("bot.github.publishing._MAX_MEMORY_BYTES", 100)
    pull = project.open(slowed(4))
    project.actions.finish()

    assert "too many findings" in project.ask(pull, "/benchmark accept all")[0]
    assert project.state(pull.sha) == "failure"


def test_a_command_that_is_delivered_twice_is_answered_once(project, slow_pull):
    project.say(slow_pull, "/benchmark accept fine").finish().start().finish()

    assert len(project.comments(slow_pull, "accepted-")) == 1
    assert project.states(slow_pull.sha) == ["pending", "failure", "success"]
