"""`perfbot init`, and the workflows that it writes, with no short cut: every `run` step goes through bash."""

import re
from pathlib import Path

import pytest
import yaml

from bot.actions.init import WORKFLOWS, render
from bot.core.config import read_config
from tests.bot.github.project import PIN, slowed, toy_project
from tests.conftest import QUICK_BUILD

PROJECT = Path(__file__).parents[3]


def workflows(root):
    return {name: (root / ".github/workflows" / name).read_text() for name in WORKFLOWS}


def test_the_steps_run_from_the_install_to_the_comment(compiler_repository, make_repository, matmul_model):
    source = f"{compiler_repository.root.as_uri()}@{compiler_repository.commit()}"
    builds = compiler_repository.root.with_name("builds.log")

    def prepare(repository):
        repository.configure(build=f"{QUICK_BUILD} && echo built >> {builds}")
        assert repository.perfbot("init", "--source", source, "--no-check").returncode == 0

    with toy_project(make_repository("toy"), matmul_model, None, prepare) as project:
        cache = project.actions.trigger("push", {}).finish()
        assert cache.conclusion == "success", cache.log
        assert project.actions.trigger("push", {}, branch="feature") is None

        pull = project.open(slowed(4), fork=True)
        project.actions.finish()
        assert project.states(pull.sha) == ["pending", "failure"], project.run.log
        assert "1 slower" in project.report(pull)
        assert builds.read_text() == "built\n" * 2  # the base's came from the cache

        [reply] = project.ask(pull, f"/benchmark toy base={pull.sha}")
        assert "OK to merge" in reply
        assert project.leftovers() == []

    steps = [step for run in project.github.runs.values() for step in run.steps]
    measuring = [(environment, permissions) for name, environment, permissions in steps if name == "Measure"]
    assert [permissions for _, permissions in measuring] == [{"contents": "read"}] * 2
    assert not [value for environment, _ in measuring for value in environment.values() if "ghs_4242" in value]


def test_our_own_workflows_install_the_bot_of_the_base(compiler_repository, matmul_model):
    def prepare(repository):
        assert repository.perfbot("init", "--no-check").returncode == 0

    with toy_project(compiler_repository, matmul_model, None, prepare) as project:
        assert workflows(compiler_repository.root) == workflows(PROJECT), "run `perfbot init`"
        project.open({"bot/cli/main.py": "raise SystemExit(1)"})

        assert project.run.advance().results["plan"]["outputs"]["shards"] == "[1]", project.run.log


@pytest.mark.parametrize("pin", [None, PIN])
@pytest.mark.parametrize("name", WORKFLOWS)
def test_no_job_has_both_pull_request_code_and_a_privilege(name, pin):
    text = render(name, pin, "main")
    workflow = yaml.safe_load(text)

    assert workflow["permissions"] == {}
    assert not re.search(r"secrets\.|pull_request_target|paths(-ignore)?:", text)
    for job in workflow["jobs"].values():
        scripts = "".join(step.get("run", "") for step in job["steps"])
        assert "${{" not in scripts
        if re.search("github (measure|nightly-measure|releases)", scripts):
            assert (job["permissions"], job["cache-mode"]) == ({"contents": "read"}, "read")
        if "write" in job["permissions"].values():
            assert not re.search("github (fetch|measure|warm|nightly-measure|releases)", scripts)
            assert not [step for step in job["steps"] if {"ref", "key"} & step.get("with", {}).keys()]
            assert job["concurrency"]["queue"] == "max"


def test_init_pins_a_commit_and_upgrades_the_workflows_but_keeps_the_config(empty_repository):
    repository = empty_repository
    repository.git("branch", "--move", "develop")
    first = repository.perfbot("init", "--source", f"https://me:hunter2@example.invalid/me/perfbot@{'a' * 40}")
    assert (first.returncode, read_config(repository.root, "new").ignore_paths) == (0, ["*.md", "docs/"])
    assert "hunter2" not in first.stdout + str(workflows(repository.root))
    assert 'branches: ["develop"]' in workflows(repository.root)["perfbot-cache.yml"]
    repository.write({".github/perfbot.toml": "suite = 'mine.toml'"})

    repository.perfbot("init", "--source", f"git@example.invalid:me/perfbot.git@{'b' * 40}")

    assert (repository.root / ".github/perfbot.toml").read_text() == "suite = 'mine.toml'"
    pins = {pin for text in workflows(repository.root).values() for pin in re.findall("PERFBOT: (.*)", text)}
    assert pins == {f"perfbot @ git+https://example.invalid/me/perfbot.git@{'b' * 40}"}


@pytest.mark.skipif(not (PROJECT / ".git").exists(), reason="perfbot was not installed from a clone")
def test_init_pins_the_clone_that_it_was_installed_from(empty_repository):
    repository = empty_repository

    assert repository.perfbot("init").returncode == 0
    assert re.search(r"PERFBOT: perfbot @ git\+\w+://\S+@[0-9a-f]{40}\n", workflows(repository.root)["perfbot.yml"])


@pytest.mark.parametrize(
    ("source", "files", "message"),
    [
        ("perfbot", {}, "a git URL and a commit"),
        ("https://example.invalid/perfbot@main", {}, "a git URL and a commit"),
        (PIN, {".github/workflows/perfbot-cache.yml": "name: mine"}, "was not written by `perfbot init`"),
    ],
)
def test_init_refuses_before_it_writes_anything(empty_repository, source, files, message):
    repository = empty_repository
    repository.commit(files)

    run = repository.perfbot("init", "--source", source)

    assert (run.returncode, message in run.stderr, repository.git("status", "--porcelain")) == (2, True, "")


def test_a_step_outside_a_workflow_says_what_is_missing(empty_repository):
    repository = empty_repository
    repository.environment = {name: value for name, value in repository.environment.items() if "GITHUB" not in name}

    run = repository.perfbot("github", "plan")

    assert (run.returncode, "GITHUB_API_URL is not set" in run.stderr) == (2, True)
