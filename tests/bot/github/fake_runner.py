"""One job of a workflow file: its steps in order, each with its own `if` and `env`."""

import contextlib
import io
import json
import os
import shlex
import shutil
import string
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from unittest import mock

from tests.bot.github.expressions import expand, holds, text
from tests.bot.github.fake_github import NAME, installation_token
from tests.bot.in_process import run_in_process

_PERFBOT = '"$RUNNER_TEMP/perfbot/bin/perfbot"'


@dataclass
class Machine:
    """What lasts from job to job.

    With `measurements`, it takes three short cuts: perfbot is not installed again, it is called in this process, and a
    shard that has been measured once is not measured again.
    """

    folder: Path
    environment: dict
    measurements: dict | None
    caches: dict = field(default_factory=dict)
    installs: dict = field(default_factory=dict)
    before_step: object = None  # a test's hook: it gets the runner and the step, and can return False to fail the step
    made_up: object = None  # another: it gets a job's JSON and a shard, and gives the samples


class Runner:
    def __init__(self, machine, run, job, contexts):
        self.machine, self.run, self.job = machine, run, job
        self.github = run.github
        # Every job has the same paths, as on GitHub's runners; cached builds depend on that.
        self.temp, self.workspace = machine.folder / "temp", machine.folder / "workspace"
        self.token = installation_token(f"{next(self.github.ids):036}")
        self.contexts = contexts | {"steps": {}, "runner": {"temp": str(self.temp)}}
        self.contexts["github"] = contexts["github"] | {"token": self.token, "run_attempt": run.attempt}

    def execute(self, cancelled):
        """The job's result, and its outputs."""
        for folder in (self.temp, self.workspace):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        permissions = self.job["permissions"]
        self.github.tokens[self.token] = dict.fromkeys(permissions, "read") if self.run.from_fork else permissions
        failed = False
        for step in self.job["steps"]:
            if holds(step.get("if"), self.contexts, failed=failed, cancelled=self.run.cancelled and not cancelled):
                allowed = not self.machine.before_step or self.machine.before_step(self, step) is not False
                failed |= not (allowed and (self._use(step) if "uses" in step else self._run(step)))
        del self.github.tokens[self.token]
        outputs = {name: text(expand(value, self.contexts)) for name, value in self.job.get("outputs", {}).items()}
        return "cancelled" if self.run.cancelled and not cancelled else "failure" if failed else "success", outputs

    def _run(self, step):
        output, summary, event = (self.machine.folder / name for name in ("output", "summary", "event.json"))
        output.write_text("")
        summary.write_text("")
        event.write_text(json.dumps(self.run.payload))
        declared = self.job.get("env", {}) | step.get("env", {})
        environment = self.machine.environment | {
            "GITHUB_API_URL": f"{self.github.url}/api/v3",
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_REPOSITORY": NAME,
            "GITHUB_EVENT_NAME": self.run.event,
            "GITHUB_EVENT_PATH": str(event),
            "GITHUB_SHA": self.run.sha,
            "GITHUB_RUN_ID": str(self.run.id),
            "GITHUB_RUN_ATTEMPT": str(self.run.attempt),
            "GITHUB_OUTPUT": str(output),
            "GITHUB_STEP_SUMMARY": str(summary),
            "RUNNER_TEMP": str(self.temp),
            **{name: text(expand(value, self.contexts)) for name, value in declared.items()},
        }
        self.run.steps.append((step["name"], environment, self.github.tokens[self.token]))
        succeeded = self._script(step, environment)
        outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        self.contexts["steps"][step.get("id")] = {"outputs": outputs, "outcome": "success" if succeeded else "failure"}
        assert summary.stat().st_size <= 2**20
        self.run.summary += summary.read_text()
        return succeeded

    def _script(self, step, environment):
        if step["name"] == "Install perfbot":
            return self._install(step["run"], environment)
        if self.machine.measurements is None or not step["run"].startswith(_PERFBOT):
            return self._bash(step["run"], environment)
        if step["name"] in ("Race", "Compare"):  # with the session's cache of builds
            return self._bash(step["run"], environment | {"XDG_CACHE_HOME": self.machine.environment["XDG_CACHE_HOME"]})
        if step["name"] == "Measure":
            return self._measure_once(step["run"], environment)
        words = [string.Template(word).substitute(environment) for word in shlex.split(step["run"])]
        with mock.patch.dict(os.environ, environment, clear=True), contextlib.chdir(self.workspace):
            result = run_in_process(words)
        self.run.log += result.stderr
        return result.exit_code == 0

    def _bash(self, script, environment):
        done = subprocess.run(["bash", "-ec", script], cwd=self.workspace, env=environment, capture_output=True)
        self.run.log += (done.stdout + done.stderr).decode()
        return done.returncode == 0

    def _install(self, script, environment):
        """Only the first of several equal installs is carried out."""
        key, home = (script, environment["PERFBOT"]), self.temp / "perfbot"
        if self.machine.measurements is None and key not in self.machine.installs:
            if not self._bash(script, environment):
                return False
            self.machine.installs[key] = home.rename(self.machine.folder / f"install-{len(self.machine.installs)}")
        home.symlink_to(self.machine.installs.get(key, sys.prefix))
        return True

    def _measure_once(self, script, environment):
        job = json.loads(environment["PERFBOT_JOB"]) | {"ticket": None, "runner": None}
        key, out = (json.dumps(job), environment["SHARD"]), self.temp / "samples"
        measurements = {} if self.machine.made_up else self.machine.measurements  # real ones only are shared
        if self.machine.made_up:
            samples = self.machine.made_up(environment["PERFBOT_JOB"], int(environment["SHARD"]))
            measurements[key] = True, {"samples.json": samples.model_dump_json().encode()}
        if key not in measurements:
            succeeded = self._bash(script, environment | {"XDG_CACHE_HOME": self.machine.environment["XDG_CACHE_HOME"]})
            measurements[key] = succeeded, {path.name: path.read_bytes() for path in out.iterdir()}
        succeeded, files = measurements[key]
        out.mkdir(exist_ok=True)
        for name, data in files.items():
            (out / name).write_bytes(data)
        return succeeded

    def _use(self, step):
        inputs = {name: expand(value, self.contexts) for name, value in step.get("with", {}).items()}
        actions = {
            "actions/checkout": self._checkout,
            "astral-sh/setup-uv": lambda inputs: None,  # uv is on PATH
            "actions/cache/restore": self._restore,
            "actions/cache/save": self._save,
            "actions/upload-artifact": self._upload,
            "actions/download-artifact": self._download,
            "actions/upload-pages-artifact": lambda inputs: self._upload({"name": "github-pages"} | inputs),
            "actions/deploy-pages": self._deploy,
        }
        return actions[step["uses"].partition("@")[0]](inputs) is not False

    def _artifacts(self, name):
        """Those of earlier attempts at the run too."""
        return [key for key, artifact in self.github.artifacts.items() if artifact[:2] == (self.run.id, name)]

    def _deploy(self, inputs):
        return len(self._artifacts(inputs.get("artifact_name", "github-pages"))) == 1

    def _checkout(self, inputs):
        sha = self.github.sha(inputs.get("ref") or self.run.sha)
        wanted = "--tags '+refs/heads/*:refs/remotes/origin/*'" if inputs.get("fetch-depth") == 0 else "--depth=1"
        script = f"""
            git init -q .
            git remote add origin {self.github.url}/{NAME}
            git fetch -q {self.github.remote.as_uri()} {wanted} {sha}
            GIT_LFS_SKIP_SMUDGE=1 git checkout -q {sha}"""
        assert self._bash(script, self.machine.environment), self.run.log

    def _save(self, inputs):
        assert self.job.get("cache-mode") != "read"
        entry = self.machine.folder / f"cache-{len(self.machine.caches)}"
        self.machine.caches[inputs["key"]] = inputs["path"], entry
        for index, path in enumerate(map(Path, inputs["path"].splitlines())):
            if path.exists():
                shutil.copytree(path, entry / str(index), symlinks=True, copy_function=os.link)

    def _restore(self, inputs):
        keys = [key for key in self.machine.caches if key.startswith(inputs["restore-keys"])]
        if keys:
            paths, entry = self.machine.caches[inputs["key"] if inputs["key"] in keys else keys[-1]]
            assert paths == inputs["path"]  # or GitHub would take it for another cache
            for index, path in enumerate(paths.splitlines()):
                if (entry / str(index)).exists():
                    shutil.copytree(entry / str(index), path, symlinks=True, copy_function=os.link)

    def _upload(self, inputs):
        root = Path(inputs["path"])
        if files := {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}:
            for key in self._artifacts(inputs["name"]) if inputs.get("overwrite") else []:
                del self.github.artifacts[key]
            self.github.artifacts[next(self.github.ids)] = self.run.id, inputs["name"], zipped(files)

    def _download(self, inputs):
        for run, name, data in self.github.artifacts.values():
            if run == self.run.id and fnmatch(name, inputs["pattern"]):
                zipfile.ZipFile(io.BytesIO(data)).extractall(inputs["path"])


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()
