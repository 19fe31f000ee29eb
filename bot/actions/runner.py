"""GitHub Actions as a step sees it: the runner's settings and outputs, workflow runs, and their artifacts."""

import io
import os
import re
import zipfile
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated

import requests
from github import Auth, GithubException
from github.Artifact import Artifact
from github.WorkflowRun import WorkflowRun as GitHubRun
from pydantic import BaseModel, ValidationError

from bot.core.documents import MAX_BYTES, TOO_LARGE, parse_samples
from bot.core.errors import InputError
from bot.core.plan import Sha
from bot.github.api import client
from bot.github.api.client import Client, Pull
from bot.github.api.events import QUEUE_BRANCH, Changed, Queued, at, queued
from bot.github.api.retries import GitHubError, retrying
from bot.github.jobs import JOB_JSON, Attempt, Job
from bot.github.results import ShardResults
from bot.report.markdown import truncated_markdown
from bot.report.page import Page

_LOGIN = "github-actions[bot]"
_MAX_SUMMARY_BYTES = 1_000_000
_MOST_RUNS = 100
_MEASURING_WORKFLOW = ".github/workflows/perfbot.yml"
# The workflow's run-name. GitHub itself doesn't say which pull request a fork's run is for.
_PULL_TITLE = re.compile(r"Benchmark of pull request (\d{1,9})")
_QUEUE_TITLE = re.compile(r"Benchmark of the merge queue on ([0-9a-f]{40,64})")
SAMPLES_FILE = "samples.json"
ERROR_FILE = "error.txt"
CONFLICT_FILE = "conflict.txt"  # in its place, if the error is a merge conflict
_PREFIX = "perfbot-samples-"
_MOST_ARTIFACTS = 300
_TOO_LARGE = f"the samples are {TOO_LARGE}"


def setting(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise InputError(f"{name} is not set: `perfbot github` runs in the workflows that `perfbot init` writes")
    return value


def connect() -> Client:
    return Client(setting("GITHUB_API_URL"), setting("GITHUB_REPOSITORY"), Auth.Token(setting("GITHUB_TOKEN")), _LOGIN)


def payload() -> bytes:
    return Path(setting("GITHUB_EVENT_PATH")).read_bytes()


def repository_url() -> str:
    return f"{setting('GITHUB_SERVER_URL')}/{setting('GITHUB_REPOSITORY')}"


def workflow_run(run_id: int, attempt: int, started: float) -> Attempt:
    return Attempt(id=run_id, url=f"{repository_url()}/actions/runs/{run_id}/attempts/{attempt}", started=int(started))


def this_run(started: float) -> Attempt:
    return workflow_run(int(setting("GITHUB_RUN_ID")), int(setting("GITHUB_RUN_ATTEMPT")), started)


def given_job() -> Job:
    try:
        return JOB_JSON.validate_json(setting("PERFBOT_JOB"))
    except ValidationError as error:
        raise InputError("PERFBOT_JOB does not hold what `perfbot github plan` wrote") from error


def set_outputs(**values: str) -> None:
    """Each value is one line."""
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in values.items()))


def summarise(page: Page) -> None:
    _append("GITHUB_STEP_SUMMARY", truncated_markdown(page, _MAX_SUMMARY_BYTES))


def _append(variable: str, text: str) -> None:
    with Path(setting(variable)).open("a", encoding="utf-8") as file:
        file.write(text)


class WorkflowRun(BaseModel):
    id: int
    run_attempt: int
    run_started_at: datetime
    path: str
    event: str
    display_title: str
    head_sha: Sha
    head_branch: str | None
    head_repository: Annotated[int | None, at("head_repository.id")] = None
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
        source = (run.head_repository, run.head_branch)
        fork_is_deleted = pull.repository_id is None and not pull.is_open and pull.sha == run.head_sha
        if source == (pull.repository_id, pull.branch) or fork_is_deleted:
            return Changed(pull.number, run.head_sha)
    return None


def cancel_superseded(github: Client, pull: Pull) -> None:
    """A concurrency group can't: runs start in any order, and the last would cancel the rest, whatever its commit."""

    def read() -> list[GitHubRun]:
        newest_first = github.repository.get_workflow_runs(branch=pull.branch, event="pull_request")  # type: ignore[arg-type]
        runs = list(islice(newest_first, _MOST_RUNS))
        head = github.pull(pull.number).sha  # read afterwards, so that no run is for a later one
        return [
            run
            for run in runs
            if (title := _PULL_TITLE.fullmatch(run.display_title))
            and int(title[1]) == pull.number
            and run.head_sha != head
            and run.status != "completed"
        ]

    for run in retrying("list runs", read):
        cancel(github, run)


def cancel(github: Client, run: Attempt | GitHubRun) -> None:
    requester, url = github.repository.requester, f"{github.repository.url}/actions/runs/{run.id}/cancel"
    try:
        # WorkflowRun.cancel() gives False for every error, so a 502 would look like a run that has ended.
        retrying("cancel a run", lambda: requester.requestJsonAndCheck("POST", url))
    except GitHubError as error:
        if error.status not in (404, 409):
            raise


def download_samples(github: Client, run_id: int) -> ShardResults:
    """They come from a job that ran PR code, so they are read in memory, within a limit, and as data."""
    listed: list[Artifact] = retrying(
        "list artifacts",
        lambda: list(islice(github.repository.get_workflow_run(run_id).get_artifacts(), _MOST_ARTIFACTS)),
    )
    # A shard that is run again replaces its earlier attempt.
    newest = {each.name: each for each in sorted(listed, key=lambda each: each.id) if each.name.startswith(_PREFIX)}
    if sum(artifact.size_in_bytes for artifact in newest.values()) > MAX_BYTES:
        raise InputError(_TOO_LARGE)
    uploads, room = ShardResults(), MAX_BYTES
    for name, artifact in sorted(newest.items()):
        file, data = _unpack(name, _fetch(github, artifact.archive_download_url), room)
        room -= len(data)
        if file == SAMPLES_FILE:
            uploads.samples.append(parse_samples(data, name))
        else:
            uploads.errors.append(data.decode(errors="replace"))
            uploads.has_conflict |= file == CONFLICT_FILE
    # An earlier attempt may have had more shards. Every attempt has the first.
    uploads.samples = [each for each in uploads.samples if each.shard <= uploads.samples[0].plan.shards]
    return uploads


def _fetch(github: Client, url: str) -> bytes:
    def fetch() -> bytes:
        requester = github.repository.requester
        headers, _ = requester.requestJsonAndCheck("GET", url)
        # The address is signed, and is another host's, so it gets no token.
        with requests.get(headers["location"], stream=True, timeout=client.TIMEOUT) as response:
            if not response.ok:
                raise GithubException(response.status_code, None, {k.lower(): v for k, v in response.headers.items()})
            data = bytearray()
            for chunk in response.iter_content(2**20):
                data += chunk
                if len(data) > MAX_BYTES:
                    raise InputError(_TOO_LARGE)
            return bytes(data)

    return retrying("send an artifact", fetch)


def _unpack(name: str, packed: bytes, room: int) -> tuple[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            present = (each for each in (SAMPLES_FILE, CONFLICT_FILE) if each in archive.namelist())
            member = archive.getinfo(next(present, ERROR_FILE))
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("zipfile inflates the other methods without a bound")
            with archive.open(member) as file:
                data = file.read(room + 1)
    except Exception as error:  # zipfile's errors share no base class
        raise InputError(f"the artifact {name} holds no readable samples") from error
    if len(data) > room:
        raise InputError(_TOO_LARGE)
    return member.filename, data
