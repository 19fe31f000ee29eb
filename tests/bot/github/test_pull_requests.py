"""Automatic runs: the workflow files, the real command and PyGithub, against the fake GitHub."""

import io
import json
import zipfile
from dataclasses import replace

import onnx
import pytest

from tests.bot.github.fake_actions import FIRST_TIMER
from tests.bot.github.project import ANOTHER, BROKEN_BUILD, HARMLESS, slowed


def samples_of(project, run):
    packed = [data for owner, _, data in project.github.artifacts.values() if owner == run.id]
    return [json.loads(zipfile.ZipFile(io.BytesIO(data)).read("samples.json")) for data in packed]


@pytest.mark.parametrize("fork", [False, True])
def test_a_pull_request_gets_one_comment_a_status_a_summary_and_samples(project, fork):
    pull = project.open(HARMLESS, fork=fork)
    project.actions.finish()

    assert project.states(pull.sha) == ["pending", "success"]
    assert len(project.comments(pull)) == 1
    report = project.report(pull)
    assert report.startswith("## ✅ OK to merge")
    assert f"`{pull.sha[:7]}` merged into that base" in report
    assert "| toy | 1 |" in report.partition("<details>")[2]
    assert list(project.github.runs.values())[-1].summary.strip() == report
    assert [row["name"] for row in samples_of(project, project.run)[0]["rows"]] == ["toy"]


def test_the_comment_is_edited_in_place_and_a_bad_turn_notifies_once(project):
    project.make_up_samples()
    pull = project.open(HARMLESS)
    project.actions.finish()
    [comment] = project.comments(pull)

    project.push(pull, slowed(4)).advance()
    project.actions.finish("workflow_run")
    assert project.report(pull).startswith("> ⏳")
    project.actions.finish()
    assert project.state(pull.sha) == "failure"
    assert project.report(pull).startswith("## 🔴 Not recommended to merge: 1 slower")

    project.change(pull, "reopened")
    project.actions.finish()
    report, alert = project.comments(pull)
    assert report is comment
    assert "@author: Not recommended to merge: 1 slower" in alert.body
    assert f"#issuecomment-{comment.id}" in alert.body


def test_a_first_report_that_is_bad_is_its_own_notification(project):
    project.make_up_samples()
    pull = project.open(slowed(4))
    project.actions.finish()

    assert (project.state(pull.sha), len(project.comments(pull))) == ("failure", 1)


def test_what_others_pushed_to_the_base_is_not_blamed_on_it(project):
    pull = project.open(HARMLESS)
    tip = project.push_to("main", slowed(4))
    project.actions.finish()

    assert project.state(pull.sha) == "success"
    plan = samples_of(project, project.run)[0]["plan"]
    assert (plan["base"]["commit"], plan["merged"]) == (tip, [tip, pull.sha])
    assert plan["head"]["commit"] not in plan["merged"]


def test_a_draft_waits_until_it_is_ready(project):
    pull = project.open(HARMLESS, draft=True)
    project.actions.finish()
    assert (project.states(pull.sha), project.comments(pull)) == ([], [])

    project.change(pull, "ready_for_review", draft=False)
    project.actions.finish()
    assert project.state(pull.sha) == "success"


@pytest.mark.parametrize("late", ["a draft", "an older commit"])
def test_a_run_that_starts_out_of_order_does_not_cancel_the_real_one(project, late):
    project.make_up_samples()
    pull = project.open(HARMLESS, draft=True)
    older = replace(pull, draft=False)
    project.push(pull, ANOTHER)
    real = project.change(pull, "ready_for_review", draft=False).advance()
    project.change(replace(pull, draft=True) if late == "a draft" else older, "synchronize").advance()
    project.actions.finish("workflow_run")
    project.actions.finish()

    assert (real.conclusion, project.state(pull.sha)) == ("success", "success")


def test_a_first_time_contributor_is_told_that_the_run_needs_approval(project):
    project.make_up_samples()
    project.push_to("main", fail_on=["regression"])
    pull = project.open(HARMLESS, fork=True, author=FIRST_TIMER)
    project.actions.finish()
    assert (project.state(pull.sha), "approves them" in project.report(pull)) == ("error", True)

    project.run.start()
    project.actions.finish()
    assert project.states(pull.sha) == ["error", "pending", "success"]


def test_a_run_that_is_cancelled_does_not_pass_where_failed_runs_do(project):
    project.push_to("main", fail_on=["regression"])
    pull = project.open(slowed(4))
    project.run.advance().cancelled = True
    project.actions.finish()

    assert project.state(pull.sha) == "error"


def test_a_re_run_is_not_judged_by_the_samples_of_an_earlier_attempt(project):
    project.make_up_samples()
    pull = project.open(HARMLESS)
    project.actions.finish()
    project.machine.before_step = lambda runner, step: step.get("name") != "Measure"
    project.run.start()
    project.actions.finish()

    assert project.states(pull.sha) == ["pending", "success", "pending", "error"]


def test_a_regression_in_a_run_that_then_fails_does_not_pass_where_failed_runs_do(project):
    project.make_up_samples()
    project.push_to("main", fail_on=["regression"])
    pull = project.open(slowed(4))
    project.actions.finish()
    project.machine.before_step = lambda runner, step: step.get("name") != "Measure"
    project.run.start()
    project.actions.finish()

    assert (project.state(pull.sha), "an earlier attempt" in project.report(pull)) == ("failure", True)


def test_a_new_base_measures_again_and_a_new_title_does_nothing(project):
    project.make_up_samples()
    pull = project.open(HARMLESS)
    first = project.run.advance()
    retitled = project.change(pull, "edited", {"title": {"from": "Old"}})
    project.actions.finish()
    assert (first.conclusion, retitled.conclusion) == ("success", "skipped")
    assert project.states(pull.sha) == ["pending", "success"]

    release = project.push_to("release", slowed(4))
    project.change(pull, "edited", {"base": {"ref": {"from": "main"}}}, base="release")
    project.actions.finish()
    assert project.states(pull.sha) == ["pending", "success", "pending", "success"]
    assert f"against base `{release[:7]}`" in project.report(pull)


def test_ignored_paths_pass_without_a_measurement(project):
    pull = project.open({"README.md": "words", "docs/deep/figure.txt": "lines"})
    project.actions.finish()

    assert project.state(pull.sha) == "success"
    assert "only ignored paths changed" in project.report(pull)
    assert project.run.results["measure"]["result"] == "skipped"


@pytest.mark.parametrize(
    "change",
    [
        {"files": {"build.sh": None, "docs/build.sh": "true\n"}},
        {"files": slowed(4), "ignore_paths": ["*"]},
        {"files": {f"docs/{number}.md": "" for number in range(300)} | {"z.py": ""}},
    ],
    ids=["moved into an ignored folder", "ignored by the head", "past the end of the list"],
)
def test_code_cannot_hide_among_ignored_paths(project, change):
    project.open(**change)

    assert project.run.advance().results["plan"]["outputs"]["job"]
    project.run.cancelled = True


def test_a_push_cancels_the_old_run_whose_end_leaves_the_new_result_alone(project):
    project.make_up_samples()
    pull = project.open(HARMLESS)
    old, old_sha = project.run.advance(), pull.sha
    project.actions.finish("workflow_run")

    project.push(pull, slowed(4)).finish()
    project.actions.finish("workflow_run")
    report = project.report(pull)
    project.actions.finish()

    assert old.conclusion == "cancelled"
    assert (project.states(old_sha), project.state(pull.sha)) == (["pending", "error"], "failure")
    assert project.report(pull) == report


def test_a_result_that_arrives_after_a_push_goes_to_the_commit_that_it_measured(project):
    project.make_up_samples()
    pull = project.open(HARMLESS)
    old_sha = pull.sha
    project.run.finish()
    started, ended = project.actions.unfinished()
    project.push(pull, slowed(4)).finish()
    for run in reversed(project.actions.unfinished()):
        run.finish()

    assert (started.conclusion, ended.conclusion) == ("success", "success")
    assert (project.states(old_sha), project.states(pull.sha)) == (["success"], ["failure"])
    assert "1 slower" in project.report(pull)


def test_an_older_run_of_the_same_commit_never_overwrites_a_newer_one(project):
    pull = project.open(HARMLESS)
    older = project.run.advance()
    project.change(pull, "reopened").finish()
    project.actions.finish("workflow_run")
    project.actions.finish()

    assert (older.conclusion, project.state(pull.sha)) == ("cancelled", "success")
    assert "OK to merge" in project.report(pull)


def test_a_cancelled_run_tells_the_pull_request_and_can_be_run_again(project):
    pull = project.open(HARMLESS)
    project.run.advance().cancelled = True
    project.actions.finish()
    assert project.state(pull.sha) == "error"
    assert "the run was cancelled" in project.report(pull)

    project.run.start()
    project.actions.finish()
    assert project.states(pull.sha) == ["pending", "error", "pending", "success"]


@pytest.mark.parametrize("fork", [False, "deleted"])
def test_closing_cancels_the_run_and_posts_nothing(project, fork):
    pull = project.open(HARMLESS, fork=bool(fork))
    run = project.run.advance()
    project.actions.finish("workflow_run")
    project.change(pull, "closed", state="closed", fork=fork)
    project.actions.finish()

    assert (run.conclusion, project.state(pull.sha), project.comments(pull)) == ("cancelled", "error", [])
    assert "the pull request is closed" in project.ask(pull, "/benchmark")[0]


def test_a_conflict_is_named(project):
    pull = project.open(HARMLESS)
    project.push_to("main", {"notes.txt": "something else\n"})
    project.actions.finish()

    assert project.state(pull.sha) == "error"
    assert "Resolve the conflict with `main`" in project.report(pull)

    project.push_to("main", {"notes.txt": None})  # GitHub still says that it conflicts
    project.make_up_samples()
    project.ask(pull, "/benchmark")
    assert (project.state(pull.sha), pull.merge) == ("success", None)


def test_a_failed_build_fails_the_status_and_shows_its_log(project):
    pull = project.open(BROKEN_BUILD)
    project.actions.finish()

    assert project.state(pull.sha) == "failure"
    assert "The head failed to build" in project.report(pull)
    assert "error: | `x` </details> @octocat" in project.report(pull)


def test_a_broken_config_is_explained(project):
    pull = project.open({}, resolutoin="3%")
    project.actions.finish()

    assert project.state(pull.sha) == "error"
    assert "did you mean 'resolution'" in project.report(pull)


def test_a_base_whose_config_is_broken_passes_nothing(project):
    project.push_to("main", fail_on=["nothing"])
    pull = project.open(HARMLESS)
    project.actions.finish()

    assert project.state(pull.sha) == "error"
    assert "fail_on #1: Input should be 'regression', 'inconclusive' or 'error'" in project.report(pull)


def test_report_only_passes_the_status_and_is_the_bases_to_choose(project):
    project.make_up_samples()
    pull = project.open(slowed(4))
    project.run.finish()
    project.push_to("main", fail_on=[])
    project.actions.finish()
    assert project.state(pull.sha) == "success"
    assert "1 slower" in project.report(pull)

    project.push_to("main", fail_on=["regression"])
    hopeful = project.open(slowed(8), branch="hopeful", fail_on=[], resolution="50%")
    project.actions.finish()
    assert project.state(hopeful.sha) == "failure"


def test_the_merge_queue_gets_its_status_and_honours_an_acceptance(project):
    project.make_up_samples()
    pull = project.open(slowed(4))
    project.actions.finish()
    report = project.report(pull)

    entry = project.enqueue(pull)
    project.actions.finish()
    assert project.states(entry.sha) == ["pending", "failure"]
    assert "from the merge queue" in project.comments(pull, "queue-")[0].body
    assert project.report(pull) == report

    project.ask(pull, "/benchmark accept it is worth it")
    project.enqueue(pull)
    project.actions.finish()
    assert project.state(entry.sha) == "success"


def test_ignored_paths_pass_in_the_merge_queue(project):
    entry = project.enqueue(project.open({"README.md": "words"}))
    project.actions.finish()

    assert (project.state(entry.sha), entry.results["measure"]["result"]) == ("success", "skipped")


def test_the_pull_request_that_adds_perfbot_is_measured_alone_and_passes(project):
    config = (project.clone.root / ".github/perfbot.toml").read_text()
    project.push_to("main", {".github/perfbot.toml": None, "backend.py": None})
    pull = project.open({".github/perfbot.toml": config} | slowed(4))
    project.actions.finish()

    assert project.state(pull.sha) == "success"
    assert project.report(pull).startswith("## ✅ OK to merge: this adds perfbot")
    assert "failed" not in project.report(pull)
    assert "this adds perfbot" in project.run.summary
    assert [list(launch["runs"]) for launch in samples_of(project, project.run)[0]["rows"][0]["launches"]] == [["head"]]


def test_rows_that_it_adds_or_edits_run_as_its_own_and_can_fail_it(project, matmul_model):
    unsupported = onnx.ModelProto.FromString(matmul_model.SerializeToString())
    unsupported.graph.node[0].op_type = "Gemm"
    suite = '[[model]]\nname = "toy"\nsource = "toy.onnx"\n[[model]]\nname = "added"\nsource = "toy.onnx"\n'
    pull = project.open({"toy.onnx": unsupported, "suite.toml": suite})
    project.actions.finish()

    report = project.report(pull)
    assert project.state(pull.sha) == "failure"
    assert "Not recommended to merge: 2 failed" in report
    assert all(f"| {row} | 1 |" in report for row in ("toy", "toy (PR)", "added (PR)"))
    assert "--models toy,added " in report


def test_it_may_not_break_the_nightly_suite(project):
    project.push_to("main", {"night.toml": '[[model]]\nname = "toy"\nsource = "toy.onnx"'}, nightly_suite="night.toml")
    pull = project.open({"night.toml": '[[model]]\nname = "toy"\nsource = "gone.onnx"'})
    project.actions.finish()

    assert project.state(pull.sha) == "error"
    assert "the head breaks the suite: toy: there is no model" in project.report(pull)


def test_a_large_suite_is_sharded_on_the_configured_runner_and_a_lost_shard_is_an_error(project):
    suite = "".join(f'[[model]]\nname = "{name}"\nsource = "toy.onnx"\n' for name in ("one", "two"))
    project.push_to("main", {"suite.toml": suite}, rows_per_shard=1, runner="big-machine")
    pull = project.open(ANOTHER)
    project.actions.finish()
    assert project.run.runners == ["ubuntu-24.04", "big-machine", "big-machine"]
    assert [[row["name"] for row in shard["rows"]] for shard in samples_of(project, project.run)] == [["one"], ["two"]]
    assert (project.state(pull.sha), "2 unchanged" in project.report(pull)) == ("success", True)

    project.machine.before_step = lambda runner, step: runner.contexts["matrix"]["shard"] != 2
    project.change(pull, "reopened")
    project.actions.finish()
    assert project.state(pull.sha) == "error"
    assert "Rows are missing from the samples: two" in project.report(pull)


def test_a_run_that_breaks_before_it_measures_is_reported(project):
    project.machine.before_step = lambda runner, step: step.get("name") != "Plan"
    pull = project.open(HARMLESS)
    project.actions.finish()

    assert project.state(pull.sha) == "error"
    assert "it ended as failure, with no samples" in project.report(pull)


def test_a_report_job_that_cannot_install_perfbot_still_settles_the_status(project):
    pull = project.open(HARMLESS)
    project.run.advance()
    project.actions.finish("workflow_run")
    project.run.finish()
    project.machine.before_step = lambda runner, step: step.get("name") != "Install perfbot"
    project.actions.finish()

    assert project.states(pull.sha) == ["pending", "error"]


def test_the_status_is_set_even_if_the_comment_is_refused(project):
    project.github.locked = True
    pull = project.open(HARMLESS)
    project.actions.finish()

    assert project.states(pull.sha) == ["pending", "success"]
    assert "issue is locked" in list(project.github.runs.values())[-1].log


@pytest.mark.parametrize(
    ("forks", "order"), [((False, False), -1), ((True, True), -1), ((False, True), 1), ((True, True), 1)]
)
def test_pull_requests_with_one_head_pass_only_if_both_do(project, forks, order):
    project.make_up_samples()
    project.push_to("lenient", fail_on=[])
    strict = project.open(slowed(4), fork=forks[0])
    runs = [project.run.advance()]
    lenient = project.github.pulls[2] = replace(strict, number=2, branch="copy", base="lenient", fork=forks[1])
    runs.append(project.change(lenient, "opened").advance())
    project.actions.finish("workflow_run")
    for run in runs[::order]:
        run.finish()
        project.actions.finish("workflow_run")
    assert project.state(strict.sha) == "failure"

    project.ask(strict, "/benchmark accept it is worth it")
    assert project.state(strict.sha) == "success"


def test_it_does_not_pass_if_it_cannot_look_for_others_with_its_head(project):
    project.make_up_samples()
    project.server.choose_fault = lambda method, path: "502" if path.endswith("/pulls") else None
    pull = project.open(HARMLESS)
    project.actions.finish()

    assert project.states(pull.sha) == ["pending", "error"]
