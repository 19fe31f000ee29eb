"""Workflow runs: which pull request one measured, and cancelling one."""

import re
from datetime import datetime
from itertools import islice

from pydantic import BaseModel, ValidationError

from bot.core.errors import InputError
from bot.core.plan import Sha
from bot.github.api.client import Client, Pull
from bot.github.api.events import QUEUE_BRANCH, Changed, Queued, queued
from bot.github.api.retries import GitHubError, retrying

_MOST_RUNS = 100
_MEASURING_WORKFLOW = ".github/workflows/perfbot.yml"
# The workflow's run-name. GitHub itself doesn't say which pull request a fork's run is for.
_PULL_TITLE = re.compile(r"Benchmark of pull request (\d{1,9})")
_QUEUE_TITLE = re.compile(r"Benchmark of the merge queue on ([0-9a-f]{40,64})")


class _Repository(BaseModel):
    id: int


class WorkflowRun(BaseModel):
    id: int
    run_attempt: int
    run_started_at: datetime
    path: str
    event: str
    display_title: str
    head_sha: Sha
    head_branch: str | None
    head_repository: _Repository | None
    conclusion: str | None  # None until it ends


class _Payload(BaseModel):
    workflow_run: WorkflowRun


def read_workflow_run(payload: bytes) -> WorkflowRun:
    try:
        return _Payload.model_validate_json(payload).workflow_run
    except ValidationError as error:
        raise InputError("the event is not a workflow_run") from error


def event_behind(github: Client, run: WorkflowRun) -> Changed | Queued | None:
    """A pull request can choose its run's title, so the title is believed only if it names that same pull request."""
    if run.path.partition("@")[0] != _MEASURING_WORKFLOW:
        return None
    if run.event == "merge_group" and (title := _QUEUE_TITLE.fullmatch(run.display_title)):
        branch = re.match(QUEUE_BRANCH, run.head_branch or "")
        return queued(branch[0], run.head_sha, title[1]) if branch else None
    if run.event == "pull_request" and (title := _PULL_TITLE.fullmatch(run.display_title)):
        pull = github.pull(int(title[1]))
        source = (run.head_repository.id if run.head_repository else None, run.head_branch)
        fork_is_deleted = pull.repository_id is None and not pull.is_open and pull.sha == run.head_sha
        if source == (pull.repository_id, pull.branch) or fork_is_deleted:
            return Changed(pull.number, run.head_sha)
    return None


def cancel_superseded(github: Client, pull: Pull) -> None:
    """A concurrency group can't: runs start in any order, and the last would cancel the rest, whatever its commit."""

    def read() -> list[int]:
        newest_first = github.repository.get_workflow_runs(branch=pull.branch, event="pull_request")  # type: ignore[arg-type]
        runs = list(islice(newest_first, _MOST_RUNS))
        head = github.pull(pull.number).sha  # read afterwards, so that no run is for a later one
        return [
            run.id
            for run in runs
            if (title := _PULL_TITLE.fullmatch(run.display_title))
            and int(title[1]) == pull.number
            and run.head_sha != head
            and run.status != "completed"
        ]

    for run_id in retrying("list runs", read):
        cancel(github, run_id)


def cancel(github: Client, run_id: int) -> None:
    requester, url = github.repository.requester, f"{github.repository.url}/actions/runs/{run_id}/cancel"
    try:
        # WorkflowRun.cancel() gives False for every error, so a 502 would look like a run that has ended.
        retrying("cancel a run", lambda: requester.requestJsonAndCheck("POST", url))
    except GitHubError as error:
        if error.status not in (404, 409):
            raise
