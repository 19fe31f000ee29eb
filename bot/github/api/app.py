"""The bot as a GitHub App: its key, its tokens, and a client whose status is a check run."""

import re
import threading
import time
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from github import Auth, GithubIntegration
from github.CheckRun import CheckRun

from bot.github.api.client import CONTEXT, Client, Pull, Status, Unmeasured, connection_options
from bot.github.api.events import Commented
from bot.github.api.retries import create_once, retrying

_TOKEN_SECONDS = 600  # it lasts an hour, so one that is handed to git has 50 minutes left
_RERUN = {"label": "Re-run", "description": "Measure this commit again", "identifier": "rerun"}
# None of these passes a required check, as `neutral` would.
_CONCLUSIONS: dict[Unmeasured | None, str] = {"awaiting-approval": "action_required", "cancelled": "cancelled"}


class App:
    """Safe to share between threads. Tokens are kept in memory only."""

    def __init__(self, api_url: str, app_id: str, private_key: str) -> None:
        self._api_url, self._auth = api_url, Auth.AppAuth(app_id, private_key)
        self._auth.create_jwt()  # a key that can't sign is found now
        self._tokens: dict[tuple[str, bool], tuple[str, float]] = {}
        self._lock = threading.Lock()

    def client(self, repository: str) -> "AppClient":
        return AppClient(self._api_url, repository, _InstallationAuth(self, repository), self._slug)

    def token(self, repository: str, *, read_only: bool = False) -> str:
        """One attempt: the caller retries."""
        with self._lock:
            token, expiry = self._tokens.get((repository, read_only), ("", 0.0))
            if expiry < time.time():
                with self._integration() as integration:
                    installation = integration.get_repo_installation(*repository.split("/"))
                    permissions = {"contents": "read"} if read_only else None
                    token = integration.get_access_token(installation.id, permissions).token
                self._tokens[repository, read_only] = token, time.time() + _TOKEN_SECONDS
            return token

    @cached_property
    def _slug(self) -> str:
        with self._integration() as integration:
            return retrying("describe the App", lambda: integration.get_app().slug)

    def _integration(self) -> GithubIntegration:
        return GithubIntegration(**connection_options(self._api_url, self._auth))


class _InstallationAuth(Auth.Auth):
    def __init__(self, app: App, repository: str) -> None:
        self._app, self._repository = app, repository

    @property
    def token_type(self) -> str:
        return "token"

    @property
    def token(self) -> str:
        return self._app.token(self._repository)


class AppClient(Client):
    """A check run's external id is its pull request's number, as GitHub doesn't tie a fork's to one."""

    run_link = "The checks"

    def __init__(self, api_url: str, name: str, auth: Auth.Auth, slug: str) -> None:
        super().__init__(api_url, name, auth, f"{slug}[bot]")
        self._slug = slug

    def status(self, sha: str) -> Status | None:
        if not (check := self._newest_check(sha)):
            return None
        state = "pending" if check.status != "completed" else "success" if check.conclusion == "success" else "failure"
        return Status(state, check.output.title or "", check.details_url or "")

    def set_status(self, sha: str, status: Status) -> None:
        """A check run that has ended can't be opened again, so a later run gets one of its own."""
        last = self._newest_check(sha)
        check = last if last and (last.status != "completed" or last.details_url == status.url) else None
        # A run stays with its pull request, even if it is cancelled from another one with the same head.
        pull = check.external_id if check and check.details_url == status.url else str(status.pull)
        fields: dict[str, Any] = {"details_url": status.url, "external_id": pull}
        if status.state == "pending":
            fields |= {"status": "queued", "output": {"title": "Queued", "summary": "Waiting for a machine."}}
        else:
            summary = status.report or (check.output.summary if check else "") or status.description
            conclusion = "success" if status.state == "success" else _CONCLUSIONS.get(status.unmeasured, "failure")
            fields |= {"status": "completed", "conclusion": conclusion, "actions": [_RERUN]}
            fields["output"] = {"title": status.description, "summary": summary}
        if check:
            retrying("edit the check run", lambda: check.edit(**fields))
            return

        def landed() -> CheckRun | None:
            found = self._newest_check(sha)
            return found if found and found.details_url == status.url else None

        create_once("create the check run", lambda: self.repository.create_check_run(CONTEXT, sha, **fields), landed)

    def checked_pull(self, sha: str) -> int | None:
        """The pull request for which a commit was last checked."""
        check = self._newest_check(sha)
        return int(check.external_id) if check and check.external_id else None

    def show_progress(self, sha: str, url: str, title: str, summary: str, *, has_begun: bool) -> None:
        check = self._newest_check(sha)
        if check and check.status != "completed" and check.details_url == url:
            state = "in_progress" if has_begun else check.status
            output: dict[str, Any] = {"title": title, "summary": summary}
            retrying("edit the check run", lambda: check.edit(status=state, output=output))

    def changed_since(self, since: datetime) -> list[Pull]:
        """The open pull requests that anything has happened to, but for drafts."""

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

    def _newest_check(self, sha: str) -> CheckRun | None:
        commit = self.repository.get_commit(sha)
        checks = retrying("list check runs", lambda: list(commit.get_check_runs(check_name=CONTEXT)))
        return max((each for each in checks if each.app.slug == self._slug), key=lambda each: each.id, default=None)
