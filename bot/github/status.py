"""The commit status. Its link names the run that set it, so that an older run can't overwrite a newer one."""

import re

from bot.github.api.client import Client, Status
from bot.github.jobs import Run

CONTEXT = "perfbot"
_MAX_DESCRIPTION = 140
_LINK = re.compile(r"(.+)\?run=(\d+)&started=(\d+)")


def set_status(github: Client, sha: str, run: Run, state: str, description: str, report: str = "") -> None:
    current = github.status(sha, CONTEXT)
    if current and not may_replace(_owner(current), run, pending=state == "pending"):
        return
    status = Status(state, description[:_MAX_DESCRIPTION], link_to(run), report)
    if status != current:
        github.set_status(sha, CONTEXT, status)


def link_to(run: Run) -> str:
    return f"{run.url}?run={run.id}&started={run.started}"


def pending_run(github: Client, sha: str) -> Run | None:
    current = github.status(sha, CONTEXT)
    return _owner(current) if current and current.state == "pending" else None


def may_replace(owner: Run | None, run: Run, *, pending: bool) -> bool:
    """Events come in any order, so word of a run's start may follow its result."""
    return not owner or not (owner.is_newer_than(run) or (pending and owner.url == run.url))


def _owner(status: Status) -> Run | None:
    link = _LINK.fullmatch(status.url)
    return Run(url=link[1], id=int(link[2]), started=int(link[3])) if link else None
