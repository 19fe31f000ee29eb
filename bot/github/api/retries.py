"""One policy for GitHub's passing faults. PyGithub's own repeats a POST blindly, and never repeats a PATCH."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import TypeVar

import requests
from github import GithubException

from bot.core.errors import RunError
from bot.system.git import GitError

ATTEMPTS = 8
FIRST_PAUSE = 1.0  # seconds; it doubles
_UNSTATED_LIMIT_PAUSE = 60
_LONGEST_PAUSE = 3660  # the hourly limit always resets within this
_LONGEST_OUTAGE = 12 * 3600
_LONGEST_OUTAGE_PAUSE = 64
_patience = ContextVar("patience", default=0)
_log = logging.getLogger(__name__)

Result = TypeVar("Result")


class GitHubError(RunError):
    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


@contextlib.contextmanager
def outlasting_outages() -> Iterator[None]:
    """For a caller with no time limit of its own. Not for git, whose lasting faults look like passing ones."""
    token = _patience.set(_LONGEST_OUTAGE)
    try:
        yield
    finally:
        _patience.reset(token)


def retrying(what: str, call: Callable[[], Result]) -> Result:
    """`call` must be safe to repeat, as a request that timed out may have been carried out."""
    attempt, deadline = 0, time.monotonic() + _patience.get()
    while True:
        pause: float | None = min(FIRST_PAUSE * 2 ** min(attempt, 20), _LONGEST_OUTAGE_PAUSE)
        attempt += 1
        try:
            return call()
        except GithubException as error:
            status, cause = error.status, f"{error.status} {_message(error)}"
            if status < 500:
                pause = _rate_limit_pause(error, error.headers or {})
        except requests.RequestException as error:
            status, cause = None, type(error).__name__  # its text may hold a signed URL
        except GitError as error:
            status, cause, deadline = None, str(error), 0
        if pause is None or (attempt >= ATTEMPTS and time.monotonic() >= deadline):
            raise GitHubError(f"GitHub failed to {what}: {cause}", status)
        pause = min(pause, _LONGEST_PAUSE)
        _log.warning("GitHub failed to %s: %s. Trying again in %.0f s", what, cause, pause)
        time.sleep(pause)


def create_once(what: str, create: Callable[[], Result], landed: Callable[[], Result | None]) -> Result:
    """After a failure, `landed` is asked whether it was made all the same."""
    tried = False

    def attempt() -> Result:
        nonlocal tried
        if tried and (found := landed()):
            return found
        tried = True
        return create()

    return retrying(what, attempt)


def if_found(what: str, call: Callable[[], Result]) -> Result | None:
    try:
        return retrying(what, call)
    except GitHubError as error:
        if error.status in (404, 422):  # an unknown commit gets 422
            return None
        raise


def _message(error: GithubException) -> str:
    return str(error.data.get("message", ""))[:200] if isinstance(error.data, dict) else ""


def _rate_limit_pause(error: GithubException, headers: Mapping[str, str]) -> float | None:
    if error.status not in (403, 429):
        return None
    if headers.get("retry-after", "").isdigit():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0":
        return max(0, int(headers.get("x-ratelimit-reset", 0)) - time.time()) + FIRST_PAUSE
    return _UNSTATED_LIMIT_PAUSE if error.status == 429 or "rate limit" in _message(error).lower() else None
