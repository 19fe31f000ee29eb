"""What a runner tells a step, and how a step answers."""

import os
from pathlib import Path

from github import Auth
from pydantic import ValidationError

from bot.core.errors import InputError
from bot.github.api.client import Client
from bot.github.jobs import Job, Run
from bot.report.page import Page
from bot.report.truncation import fit

_LOGIN = "github-actions[bot]"
_MAX_SUMMARY_BYTES = 1_000_000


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


def workflow_run(run_id: int, attempt: int, started: float) -> Run:
    return Run(id=run_id, url=f"{repository_url()}/actions/runs/{run_id}/attempts/{attempt}", started=int(started))


def this_run(started: float) -> Run:
    return workflow_run(int(setting("GITHUB_RUN_ID")), int(setting("GITHUB_RUN_ATTEMPT")), started)


def given_job() -> Job:
    try:
        return Job.model_validate_json(setting("PERFBOT_JOB"))
    except ValidationError as error:
        raise InputError("PERFBOT_JOB does not hold what `perfbot github plan` wrote") from error


def set_outputs(**values: str) -> None:
    """Each value is one line."""
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in values.items()))


def summarise(page: Page) -> None:
    _append("GITHUB_STEP_SUMMARY", fit(page, _MAX_SUMMARY_BYTES))


def _append(variable: str, text: str) -> None:
    with Path(setting(variable)).open("a", encoding="utf-8") as file:
        file.write(text)
