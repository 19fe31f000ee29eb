"""What a pull request is compared with: the tip of its base, the layer below in a stack, or the queue's target."""

import re
import subprocess

import pytest

from tests.bot.github.project import ANOTHER, BACKEND, HARMLESS, lfs_contents, needs_lfs, slowed


@pytest.fixture(autouse=True)
def made_up_samples(project):
    project.make_up_samples()


def test_a_command_takes_the_tip_of_the_base_and_its_config_while_githubs_merge_is_stale(project):
    project.push_to("main", suite="missing.toml")
    pull = project.open(HARMLESS)
    project.actions.finish()
    assert project.state(pull.sha) == "error"
    stale, tip = pull.merge, project.push_to("main", slowed(2), suite="suite.toml")

    project.ask(pull, "/benchmark")

    assert (project.state(pull.sha), pull.merge) == ("success", stale)
    assert f"against base `{tip[:7]}`" in project.report(pull)
    steps, compare = re.search(r"Reproduce: `(.*) && (perfbot compare \S+ \S+)", project.report(pull)).groups()
    project.clone.git("remote", "add", "origin", project.github.remote)
    subprocess.run(["sh", "-c", steps], cwd=project.clone.root, env=project.clone.environment, check=True)
    assert (compare, project.clone.git("rev-parse", "HEAD^", "HEAD^2").split()) == (
        "perfbot compare 'HEAD^' HEAD",
        [tip, pull.sha],
    )


def test_an_edit_to_an_ignored_file_is_measured_if_the_base_has_made_code_of_it(project):
    project.push_to("main", {"docs/fast.py": BACKEND, "backend.py": None})
    pull = project.open({"docs/fast.py": slowed(4)["backend.py"]}, draft=True)
    project.push_to("main", {"docs/fast.py": None, "backend.py": BACKEND})
    project.change(pull, "ready_for_review", draft=False)
    project.actions.finish()

    assert project.state(pull.sha) == "failure"


@needs_lfs
@pytest.mark.parametrize("event", ["pull_request", "schedule"])
def test_both_sides_lfs_content_is_fetched_while_there_is_a_token(project, event):
    base = project.push_to("main", project.in_lfs("weights.bin", b"old"))
    project.machine.before_step = lambda runner, step: step.get("name") not in ("Measure", "Race")
    if event == "schedule":
        project.push_to("main", project.in_lfs("weights.bin", b"new"), anchor=base, nightly_suite="suite.toml")
        run = project.actions.trigger(event, {})
    else:
        project.open(project.in_lfs("weights.bin", b"new"))
        run = project.run

    run.advance().advance()

    assert lfs_contents(project.machine.folder) == {b"old", b"new"}, run.log
    project.actions.finish()


def test_each_layer_of_a_stack_answers_for_itself_under_the_trunks_config(project):
    lenient = {"fail_on": [], "ignore_paths": ["*"], "resolution": "50%"}
    lower = project.open(slowed(4), branch="lower", stack="main", **lenient)
    middle = project.open(HARMLESS, branch="middle", base="lower", stack="main")
    upper = project.open(slowed(16), branch="upper", base="middle", stack="main")
    project.push_to("main", ANOTHER)
    project.actions.finish()

    assert [project.state(each.sha) for each in (lower, middle, upper)] == ["failure", "success", "failure"]
    assert "under 40%" in project.report(middle)
    assert f"The base is the layer below, `{lower.sha[:7]}`" in project.report(middle)


def test_a_layer_that_passed_under_the_config_of_the_one_below_is_judged_again_when_it_joins_the_stack(project):
    project.open(HARMLESS, branch="lower", draft=True, ignore_paths=["*"])
    upper = project.open(slowed(4), branch="upper", base="lower")
    project.actions.finish()
    assert project.state(upper.sha) == "success"

    project.change(upper, "stacked", stack="main")
    project.actions.finish()
    assert project.state(upper.sha) == "failure"


@pytest.mark.parametrize("second", [HARMLESS, {"README.md": "ignored"}])
def test_a_regression_cannot_merge_behind_a_later_entry_of_the_queue(project, second):
    first = project.enqueue(project.open(slowed(4), draft=True, ignore_paths=["*"]))
    entry = project.enqueue(project.open(second, branch="second", draft=True), behind=first)
    project.actions.finish()

    assert [project.state(each.sha) for each in (first, entry)] == ["failure", "failure"]


def test_what_was_accepted_for_the_entries_ahead_holds_and_adds_up(project):
    pulls = [
        project.open(slowed(2)),
        project.open({"backend.py": "# CALL_SECONDS *= 3\n" + BACKEND}, branch="second"),
    ]
    project.actions.finish()
    for pull in pulls:
        project.ask(pull, "/benchmark accept it is worth it")
    first = project.enqueue(pulls[0])
    second = project.enqueue(pulls[1], behind=first).finish()
    project.github.merged[first.sha] = pulls[0].number  # it is merged before the second is reported
    project.github.git("update-ref", "refs/heads/main", first.sha)
    project.github.git("update-ref", "-d", f"refs/heads/{first.branch}")
    project.actions.finish()
    assert project.state(second.sha) == "success"

    project.clone.git("fetch", "--quiet", project.github.remote, "main")
    again = {"backend.py": BACKEND.replace("SCALE = 1\n", "SCALE = 1  # CALL_SECONDS *= 2\n") + "\nCALL_SECONDS *= 2\n"}
    third = project.enqueue(project.open(again, branch="third", draft=True), behind=second)
    project.actions.finish()
    assert project.state(third.sha) == "failure"
