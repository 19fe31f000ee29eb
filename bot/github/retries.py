"""One policy for GitHub's passing faults. PyGithub's own repeats a POST blindly, and never repeats a PATCH."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import requests
from github import GithubException

from bot.builds.git import GitError
from bot.errors import RunError

ATTEMPTS = 8
FIRST_PAUSE = 1.0  # seconds; it doubles
_UNSTATED_LIMIT_PAUSE = 60
_LONGEST_PAUSE = 3660  # the hourly limit always resets within this

Result = TypeVar("Result")


class GitHubError(RunError):
    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


def retrying(what: str, call: Callable[[], Result]) -> Result:
    """`call` must be safe to repeat, as a request that timed out may have been carried out."""
    attempt = 0
    while True:
        pause: float | None = FIRST_PAUSE * 2**attempt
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
            status, cause = None, str(error)
        if pause is None or attempt == ATTEMPTS:
            raise GitHubError(f"GitHub failed to {what}: {cause}", status)
        time.sleep(min(pause, _LONGEST_PAUSE))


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
