"""Workflow runs, started by events as their files say. They move only when asked, so a test can order them."""

import functools

import yaml

from tests.bot.github.expressions import expand, holds, text
from tests.bot.github.fake_github import FORK_ID, REPOSITORY_ID
from tests.bot.github.fake_runner import Runner

FIRST_TIMER = "newcomer"
_parsed = functools.cache(yaml.safe_load)


class Actions:
    def __init__(self, github, machine, workflows):
        self.github, self.machine = github, machine
        self.workflows = {f".github/workflows/{path.name}": _parsed(path.read_text()) for path in workflows}

    def trigger(self, event, payload, *, sha=None, branch="main", from_fork=False):
        """The run that the event starts, if any."""
        for path, workflow in self.workflows.items():
            if event not in (triggers := workflow[True]):  # YAML reads `on` as true
                continue
            wanted = {"types": payload.get("action"), "branches": branch}
            wanted["workflows"] = payload.get("workflow_run", {}).get("name")
            filters = triggers[event] if event not in ("schedule", "workflow_dispatch") else None
            if all(wanted[key] in values for key, values in (filters or {}).items()):
                return WorkflowRun(self, path, event, payload, sha or self.github.sha("main"), branch, from_fork)
        return None

    def unfinished(self):
        return [run for run in self.github.runs.values() if not run.conclusion]

    def finish(self, event=None):
        """Every run, or every run of one event, oldest first."""
        while runs := [run for run in self.unfinished() if event in (None, run.event)]:
            runs[0].finish()


class WorkflowRun:
    def __init__(self, actions, path, event, payload, sha, branch, from_fork):
        self.actions, self.github, self.path, self.workflow = actions, actions.github, path, actions.workflows[path]
        self.event, self.payload, self.sha, self.branch, self.from_fork = event, payload, sha, branch, from_fork
        self.id, self.attempt = next(self.github.ids), 0
        base_ref = payload.get("pull_request", {}).get("base", {}).get("ref", "")
        self.contexts = {"github": {"event": payload, "run_id": self.id, "sha": sha, "base_ref": base_ref}}
        self.contexts["github"] |= {"event_name": event, "ref_name": branch}
        self.contexts["inputs"] = payload.get("inputs", {})
        self.title = expand(self.workflow.get("run-name", "Change"), self.contexts)
        self.group = expand(self.workflow.get("concurrency", {}).get("group"), self.contexts)
        self.start()
        if from_fork and payload["pull_request"]["user"]["login"] == FIRST_TIMER:  # `start` approves it
            self.conclusion = "action_required"
            self._tell("completed")

    def start(self):
        """Also to run it again."""
        if self.workflow.get("concurrency", {}).get("cancel-in-progress"):
            for other in self.actions.unfinished():
                other.cancelled |= other.group == self.group
        self.attempt, self.started = self.attempt + 1, self.github.now()
        self.conclusion, self.cancelled, self.results = None, False, {}
        self.steps, self.log, self.summary, self.runners = [], "", "", []
        self.github.runs[self.id] = self
        return self

    def advance(self):
        """The next job. The last one also ends the run."""
        name, job = list(self.workflow["jobs"].items())[len(self.results)]
        needs = job.get("needs", [])
        needs = {need: self.results[need] for need in ([needs] if isinstance(needs, str) else needs)}
        contexts = self.contexts | {"needs": needs}
        failed, cancelled = any(need["result"] != "success" for need in needs.values()), self.cancelled
        self.results[name] = {"result": "cancelled" if cancelled else "skipped", "outputs": {}}
        if holds(job.get("if"), contexts, failed=failed, cancelled=cancelled):
            if len(self.results) == 1:
                self._tell("in_progress")
            shards = expand(job.get("strategy", {}).get("matrix", {}).get("shard", [None]), contexts)
            self.runners += [text(expand(job["runs-on"], contexts))] * len(shards)
            runners = [Runner(self.actions.machine, self, job, contexts | {"matrix": {"shard": n}}) for n in shards]
            results, outputs = zip(*(runner.execute(cancelled) for runner in runners), strict=True)
            self.results[name] = {"result": _worst(results), "outputs": outputs[0]}
        if len(self.results) == len(self.workflow["jobs"]):
            self.conclusion = _worst([job["result"] for job in self.results.values()])
            self._tell("completed")
        return self

    def finish(self):
        while not self.conclusion:
            self.advance()
        return self

    def _tell(self, action):
        self.actions.trigger("workflow_run", {"action": action, "workflow_run": self.described()})

    def described(self):
        return {
            "id": self.id,
            "name": self.workflow["name"],
            "path": self.path,
            "event": self.event,
            "display_title": self.title,
            "run_attempt": self.attempt,
            "run_started_at": self.started,
            "status": "completed" if self.conclusion else "in_progress",
            "conclusion": self.conclusion,
            "head_sha": self.payload.get("pull_request", {}).get("head", {}).get("sha", self.sha),
            "head_branch": self.branch,
            "head_repository": {"id": FORK_ID if self.from_fork else REPOSITORY_ID},
            "pull_requests": [],
        }


def _worst(results):
    return next(result for result in ("cancelled", "failure", "success", "skipped") if result in results)
