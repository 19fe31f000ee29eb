"""An App's client. Its status is a check run, and it can list what has happened to a repository."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from github import Auth
from github.CheckRun import CheckRun

from bot.github import outcomes
from bot.github.api.client import Client, Pull, Status
from bot.github.api.events import Commented
from bot.github.api.retries import create_once, retrying
from bot.github.jobs import Ticket
from bot.github.status import CONTEXT, link_to

_RERUN = {"label": "Re-run", "description": "Measure this commit again", "identifier": "rerun"}
_CONCLUSIONS = {  # by headline. None of them passes a required check, as `neutral` would
    outcomes.WAITING: "action_required",
    **{each.page.headline: "cancelled" for each in (outcomes.CANCELLED, outcomes.CLOSED, outcomes.SUPERSEDED)},
}


class AppClient(Client):
    """A run's address must hold `/pull/NUMBER/`: GitHub doesn't tie a fork's check run to its pull request."""

    run_link = "The checks"

    def __init__(self, api_url: str, name: str, auth: Auth.Auth, slug: str) -> None:
        super().__init__(api_url, name, auth, f"{slug}[bot]")
        self._slug = slug

    def status(self, sha: str, context: str) -> Status | None:
        if not (check := self._newest_check(sha, context)):
            return None
        state = "pending" if check.status != "completed" else "success" if check.conclusion == "success" else "failure"
        return Status(state, check.output.title or "", check.details_url or "")

    def set_status(self, sha: str, context: str, status: Status) -> None:
        """A check run that has ended can't be opened again, so a later run gets one of its own."""
        last = self._newest_check(sha, context)
        check = last if last and (last.status != "completed" or last.details_url == status.url) else None
        fields: dict[str, Any] = {"details_url": status.url, "external_id": re.findall(r"/pull/(\d+)/", status.url)[-1]}
        if status.state == "pending":
            fields |= {"status": "queued", "output": {"title": "Queued", "summary": "Waiting for a machine."}}
        else:
            summary = status.report or (check.output.summary if check else "") or status.description
            conclusion = "success" if status.state == "success" else _CONCLUSIONS.get(status.description, "failure")
            fields |= {"status": "completed", "conclusion": conclusion, "actions": [_RERUN]}
            fields["output"] = {"title": status.description, "summary": summary}
        if check:
            retrying("edit the check run", lambda: check.edit(**fields))
            return

        def landed() -> CheckRun | None:
            found = self._newest_check(sha, context)
            return found if found and found.details_url == status.url else None

        create_once("create the check run", lambda: self.repository.create_check_run(context, sha, **fields), landed)

    def checked_pull(self, sha: str) -> int | None:
        """The pull request for which a commit was last checked."""
        check = self._newest_check(sha, CONTEXT)
        return int(check.external_id) if check and check.external_id else None

    def show_progress(self, ticket: Ticket, title: str, summary: str, *, has_begun: bool) -> None:
        check = self._newest_check(ticket.sha, CONTEXT)
        if check and check.status != "completed" and check.details_url == link_to(ticket.run):
            state = "in_progress" if has_begun else check.status
            retrying(
                "edit the check run", lambda: check.edit(status=state, output={"title": title, "summary": summary})
            )

    def changed_since(self, since: datetime) -> list[Pull]:
        """The open pull requests that anything has happened to, drafts aside."""

        def read() -> Iterator[int]:
            for pull in self.repository.get_pulls(state="open", sort="updated", direction="desc"):
                if pull.updated_at and pull.updated_at < since:
                    return
                if not pull.draft:
                    yield pull.number

        return [self.pull(number) for number in reversed(retrying("list pull requests", lambda: list(read())))]

    def commented_since(self, since: datetime) -> list[Commented]:
        """An edited comment is left out, as its words may not be its author's."""
        comments = retrying("list comments", lambda: list(self.repository.get_issues_comments(since=since)))
        return [
            Commented(int(pull[1]), comment.id, comment.user.login, comment.body or "", comment.created_at)
            for comment in comments
            if (pull := re.search(r"/pull/(\d+)#", comment.html_url))
            and since <= comment.created_at == comment.updated_at
            and comment.user
            and comment.user.type != "Bot"
        ]

    def _newest_check(self, sha: str, name: str) -> CheckRun | None:
        commit = self.repository.get_commit(sha)
        checks = retrying("list check runs", lambda: list(commit.get_check_runs(check_name=name)))
        return max((each for each in checks if each.app.slug == self._slug), key=lambda each: each.id, default=None)
