"""The nightly workflow's own steps on the fake GitHub, with real builds and races."""

import io
import json
import zipfile
from pathlib import Path

from tests.bot.github.fake_runner import zipped
from tests.bot.github.project import slowed, toy_project


def artifacts(project, run):
    return [name for run_id, name, _ in project.github.artifacts.values() if run_id == run.id]


def test_from_the_schedule_to_the_issue_and_the_site(make_repository, matmul_model):
    with toy_project(make_repository(), matmul_model, {}) as project:
        anchor = project.github.sha("main")
        culprit = project.push_to(
            "main", slowed(4) | {".github/workflows/new.yml": "name: new"}, nightly_suite="suite.toml", anchor=anchor
        )

        run = project.actions.trigger("schedule", {}).finish()

        assert run.conclusion == "success", run.log
        [issue] = project.github.issues.values()
        assert issue.title.startswith("toy is slower") and issue.title.endswith(f"since {culprit[:7]}")
        assert anchor in project.github.git("rev-parse", "refs/perfbot-kept/perfbot-history^@")
        assert '"kernels":{"matmul":' in project.github.git("grep", "kernels", "perfbot-history")
        assert artifacts(project, run) == ["perfbot-plan", "perfbot-night-1", "perfbot-dashboard"]
        assert run.results["deploy"]["result"] == "skipped"
        [(_, environment, permissions)] = [step for step in run.steps if step[0] == "Race"]
        assert (permissions, "GITHUB_TOKEN" in environment) == ({"contents": "read"}, False)

        issue.close()
        run = project.actions.trigger("workflow_dispatch", {"repository": {"default_branch": "main"}}).finish()
        assert (run.conclusion, run.results["measure"]["result"]) == ("success", "skipped"), run.log
        assert "Nothing new to measure" in run.summary and "Open" not in run.summary

        project.push_to("main", pages=True)
        project.machine.before_step = lambda runner, step: step.get("name") != "Race"
        run = project.actions.trigger("schedule", {}).finish()
        assert (run.conclusion, run.results["deploy"]["result"]) == ("failure", "success"), run.log
        assert "The run failed for 1 row" in run.summary
        assert run.start().finish().results["deploy"]["result"] == "success"

        project.github.git("tag", "v1", culprit)
        project.github.git("tag", "v2", project.push_to("main", {"build.sh": "exit 1"}))
        run = project.actions.trigger("workflow_dispatch", {"inputs": {"base": "v1", "head": "v2"}}).finish()
        assert ("1 failed" in run.summary, run.results["record"]["result"]) == (True, "skipped"), run.log
        assert run.conclusion == "failure"
        assert len(project.github.git("ls-tree", "-r", "perfbot-history").splitlines()) == 4
        assert project.leftovers() == []


def test_running_an_old_night_again_recovers_nothing(make_repository, matmul_model):
    with toy_project(make_repository(), matmul_model, {}) as project:
        old = project.push_to("main", nightly_suite="suite.toml")
        new = project.push_to("main", slowed(4))
        stored = Path(__file__).with_name("version-1.json").read_text()
        stored = stored.replace(json.loads(stored)["commit"]["sha"], new)
        project.clone.git("switch", "--quiet", "--orphan", "perfbot-history")
        project.clone.commit({"runs/1.json": stored})
        project.clone.git("push", "--quiet", project.github.remote, "perfbot-history")

        run = project.actions.trigger("schedule", {}, sha=old).start().finish()

        assert (run.conclusion, run.results["measure"]["result"]) == ("success", "skipped"), run.log
        assert [issue.state for issue in project.github.issues.values()] == ["open"]


def test_a_night_that_cannot_be_planned_is_recorded_as_failed_with_the_cause(make_repository, matmul_model):
    with toy_project(make_repository(), matmul_model, {}) as project:
        project.push_to("main", nightly_suite="missing.toml")

        run = project.actions.trigger("schedule", {}).finish()

        assert (run.conclusion, run.results["measure"]["result"]) == ("failure", "skipped"), run.log
        assert "Nothing ran" in run.summary
        assert "missing.toml" in project.github.git("grep", "errors", "perfbot-history")


def test_a_plan_that_another_job_has_replaced_is_neither_measured_nor_recorded(make_repository, matmul_model):
    with toy_project(make_repository(), matmul_model, {}) as project:
        project.push_to("main", nightly_suite="suite.toml")
        run = project.actions.trigger("schedule", {}).advance()
        [(key, (_, name, data))] = project.github.artifacts.items()
        plan = json.loads(zipfile.ZipFile(io.BytesIO(data)).read("night.json")) | {"suite": "replaced"}
        project.github.artifacts[key] = run.id, name, zipped({"night.json": json.dumps(plan)})

        run.finish()

        assert [run.results[job]["result"] for job in ("measure", "record")] == ["failure", "failure"], run.log
        stored = project.github.git("grep", "errors", "perfbot-history")
        assert "not the file that the Plan job wrote" in stored and "replaced" not in stored
