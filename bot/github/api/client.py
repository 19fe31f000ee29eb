"""One repository on GitHub: the calls that the bot makes, each retried, giving plain records."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from github import Auth, Github
from github.GithubObject import NotSet
from github.Issue import Issue as GitHubIssue
from github.IssueComment import IssueComment

from bot.github.api.events import QUEUE_BRANCH, Queued, queued
from bot.github.api.retries import GitHubError, create_once, if_found, retrying

TIMEOUT = 20  # seconds; GitHub gives a request up after 10, so none can land once we have moved on
CONTEXT = "perfbot"  # the name of the status, or of the check run
_MOST_COMPARED_FILES = 300

# Why nothing was measured, if that was no fault of the bot's. A run also counts as cancelled if it became pointless.
Unmeasured = Literal["cancelled", "awaiting-approval", "conflict"]


@dataclass(frozen=True)
class Pull:
    number: int
    author: str
    is_open: bool
    sha: str
    branch: str
    repository_id: int | None  # of the head; None once a fork is deleted
    base_branch: str
    target_branch: str  # where it ends up: in a stack, not the branch below it, whose code nobody has merged
    default_branch: str
    is_fork: bool

    @property
    def branches_under(self) -> list[str]:
        """The branch that it is for, and in a stack the layer below it."""
        return list(dict.fromkeys([self.target_branch, self.base_branch]))


@dataclass(frozen=True)
class Comment:
    id: int
    body: str
    url: str
    updated: datetime


@dataclass(frozen=True)
class Issue:
    number: int
    body: str
    url: str
    is_open: bool
    is_not_planned: bool  # the reason for which it was closed


@dataclass(frozen=True)
class Status:
    state: str
    description: str
    url: str
    # Only a check run has room for the rest.
    report: str = field(default="", compare=False)
    pull: int | None = field(default=None, compare=False)
    unmeasured: Unmeasured | None = field(default=None, compare=False)


def connection_options(api_url: str, auth: Auth.Auth) -> dict[str, Any]:
    """No throttle: an event takes a handful of writes, and `retrying` waits out a limit if one is met."""
    no_throttle = {"seconds_between_requests": None, "seconds_between_writes": None}
    return {"auth": auth, "base_url": api_url, "timeout": TIMEOUT, **no_throttle}


class Client:
    """Not to be shared between threads. `login` is the name under which `auth` comments."""

    run_link = "Log and samples"  # what a run's address leads to

    def __init__(self, api_url: str, name: str, auth: Auth.Auth, login: str) -> None:
        self._login, self._owner = login, name.partition("/")[0]
        github = Github(**connection_options(api_url, auth), per_page=100, retry=None, lazy=True)
        self.repository = github.get_repo(name)

    def pull(self, number: int) -> Pull:
        def read() -> Pull:
            pull = self.repository.get_pull(number)
            return Pull(
                number=number,
                author=pull.user.login,
                is_open=pull.state == "open",
                sha=pull.head.sha,
                branch=pull.head.ref,
                repository_id=pull.head.repo.id if pull.head.repo else None,
                base_branch=pull.base.ref,
                target_branch=(pull.raw_data.get("stack") or pull.raw_data)["base"]["ref"],
                default_branch=pull.base.repo.default_branch,
                is_fork=not pull.head.repo or pull.head.repo.id != pull.base.repo.id,
            )

        return retrying("read the pull request", read)

    def pulls_with_head_of(self, pull: Pull) -> list[int]:
        """The other open pull requests with its head. It reads them all, as GitHub can't look a fork's up by commit."""
        pulls = retrying("list pull requests", lambda: list(self.repository.get_pulls(state="open", direction="asc")))
        return sorted({each.number for each in pulls if each.head.sha == pull.sha} - {pull.number})

    def is_proposed(self, branch: str) -> bool:
        """Whether this branch of the repository is the head of an open pull request."""
        head = f"{self._owner}:{branch}"
        return retrying("list pull requests", lambda: any(self.repository.get_pulls(state="open", head=head)))

    def may_write(self, login: str) -> bool:
        permission = if_found("read a permission", lambda: self.repository.get_collaborator_permission(login))
        return permission in ("admin", "write")

    def commit(self, revision: str) -> str | None:
        return if_found("find a commit", lambda: str(self.repository.get_commit(revision).raw_data["sha"]))

    def merge_base(self, one: str, other: str) -> str:
        return retrying("compare commits", lambda: self.repository.compare(one, other).merge_base_commit.sha)

    def first_parents(self, base: str, head: str) -> dict[str, str]:
        """Of each commit that the head has and the base lacks."""
        commits = retrying("compare commits", lambda: list(self.repository.compare(base, head).commits))
        return {commit.sha: commit.parents[0].sha for commit in commits if commit.parents}

    def merge_queue(self) -> list[Queued]:
        prefix = "heads/gh-readonly-queue/"
        refs = retrying("list the merge queue", lambda: list(self.repository.get_git_matching_refs(prefix)))
        entries = (ref for ref in refs if re.match(QUEUE_BRANCH, ref.ref))
        return [queued(ref.ref, ref.object.sha, ref.ref.rpartition("-")[2]) for ref in entries]

    def is_ancestor(self, sha: str, of: str) -> bool:
        return if_found("compare commits", lambda: self.repository.compare(sha, of).status) in ("ahead", "identical")

    def changed_paths(self, base: str, head: str) -> dict[str, str] | None:
        """Since the head left the base: each file's name, and its name then. None if GitHub doesn't list them all."""
        files = retrying("compare commits", lambda: self.repository.compare(base, head).raw_data["files"])
        paths = {file["filename"]: file.get("previous_filename") or file["filename"] for file in files}
        return paths if len(files) < _MOST_COMPARED_FILES else None

    def file(self, revision: str, path: str) -> bytes | None:
        def read() -> bytes | None:
            found = self.repository.get_contents(path, revision)
            return None if isinstance(found, list) or found.encoding != "base64" else found.decoded_content

        return if_found("read a file", read)

    def own_comments(self, number: int) -> list[Comment]:
        comments = retrying("list comments", lambda: list(self.repository.get_issue(number).get_comments()))
        return [_plain(comment) for comment in comments if comment.user and comment.user.login == self._login]

    def create_comment(self, number: int, body: str, landed: Callable[[], Comment | None]) -> Comment:
        return create_once(
            "post a comment", lambda: _plain(self.repository.get_issue(number).create_comment(body)), landed
        )

    def edit_comment(self, number: int, comment_id: int, body: str) -> None:
        retrying("edit a comment", lambda: self._comment(number, comment_id).edit(body))

    def delete_comment(self, number: int, comment_id: int) -> None:
        if_found("delete a comment", lambda: self._comment(number, comment_id).delete())

    def react(self, number: int, comment_id: int, reaction: str) -> None:
        with contextlib.suppress(GitHubError):  # a courtesy, which must not stop the command
            retrying("react", lambda: self._comment(number, comment_id).create_reaction(reaction))

    def merged_pull(self, sha: str) -> int | None:
        """The pull request that brought a commit to the default branch."""
        pulls = if_found("find a commit's pull request", lambda: list(self.repository.get_commit(sha).get_pulls()))
        return next((pull.number for pull in pulls or [] if pull.merged_at), None)

    def own_issues(self) -> list[Issue]:
        """Open and closed, oldest first."""
        issues = retrying("list issues", lambda: list(self.repository.get_issues(state="all", creator=self._login)))
        own = (_plain_issue(issue) for issue in issues if issue.user and issue.user.login == self._login)
        return sorted(own, key=lambda issue: issue.number)

    def create_issue(self, title: str, body: str, landed: Callable[[], Issue | None]) -> Issue:
        return create_once("open an issue", lambda: _plain_issue(self.repository.create_issue(title, body)), landed)

    def was_closed_by_a_person(self, number: int) -> bool:
        closer = retrying("read an issue", lambda: self.repository.get_issue(number).closed_by)
        return closer is not None and closer.type == "User"

    def edit_issue(self, number: int, body: str, *, title: str | None = None, is_open: bool = True) -> None:
        issue, state = self.repository.get_issue(number), "open" if is_open else "closed"
        retrying("edit an issue", lambda: issue.edit(title or NotSet, body, state=state))

    def status(self, sha: str) -> Status | None:
        def read() -> Status | None:
            newest_first = self.repository.get_commit(sha).get_statuses()
            found = next((status for status in newest_first if status.context == CONTEXT), None)
            return Status(found.state, found.description or "", found.target_url or "") if found else None

        return if_found("read the status", read)

    def set_status(self, sha: str, status: Status) -> None:
        commit = self.repository.get_commit(sha)
        retrying("set the status", lambda: commit.create_status(status.state, status.url, status.description, CONTEXT))

    def _comment(self, number: int, comment_id: int) -> IssueComment:
        return self.repository.get_issue(number).get_comment(comment_id)


def _plain(comment: IssueComment) -> Comment:
    return Comment(comment.id, comment.body or "", comment.html_url, comment.updated_at)


def _plain_issue(issue: GitHubIssue) -> Issue:
    is_open = issue.state == "open"
    is_not_planned = not is_open and issue.state_reason == "not_planned"
    return Issue(issue.number, issue.body or "", issue.html_url, is_open, is_not_planned)
