"""One repository on GitHub: the calls that the bot makes, each retried, giving plain records."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from github import Auth, Github
from github.GithubObject import NotSet
from github.Issue import Issue as GitHubIssue
from github.IssueComment import IssueComment

from bot.github.retries import GitHubError, create_once, if_found, retrying

TIMEOUT = 20  # seconds; GitHub gives a request up after 10, so none can land once we have moved on
API_VERSION = "2022-11-28"  # later ones have no merge_commit_sha
_MOST_COMPARED_FILES = 300


@dataclass(frozen=True)
class Pull:
    number: int
    author: str
    is_open: bool
    sha: str
    branch: str
    label: str  # OWNER:BRANCH
    repository_id: int | None  # of the head; None once a fork is deleted
    base_branch: str
    mergeable: bool | None  # None while GitHub works it out
    merge: str | None
    is_fork: bool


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


@dataclass(frozen=True)
class Status:
    state: str
    description: str
    url: str
    report: str = field(default="", compare=False)  # markdown, which only a check run has room for


class Client:
    """Not to be shared between threads. `login` is the name under which `auth` comments."""

    run_link = "Log and samples"  # what a run's address leads to

    def __init__(self, api_url: str, name: str, auth: Auth.Auth, login: str) -> None:
        self._login = login
        # No throttle: an event takes a handful of writes, and `retrying` obeys a limit if one is met.
        github = Github(
            auth=auth,
            base_url=api_url,
            timeout=TIMEOUT,
            per_page=100,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
            lazy=True,
            api_version=API_VERSION,
        )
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
                label=pull.head.label,
                repository_id=pull.head.repo.id if pull.head.repo else None,
                base_branch=pull.base.ref,
                mergeable=pull.mergeable,
                merge=pull.merge_commit_sha,
                is_fork=not pull.head.repo or pull.head.repo.id != pull.base.repo.id,
            )

        return retrying("read the pull request", read)

    def twins_of(self, pull: Pull) -> list[int]:
        """The other open pull requests with its head. GitHub can find a fork's only by their branch."""
        searches = [self.repository.get_commit(pull.sha).get_pulls]
        searches += [partial(self.repository.get_pulls, head=pull.label)] if pull.is_fork else []
        found = if_found("find a commit's pull requests", lambda: [each for search in searches for each in search()])
        twins = {each.number for each in found or [] if each.state == "open" and each.head.sha == pull.sha}
        return sorted(twins - {pull.number})

    def may_write(self, login: str) -> bool:
        permission = if_found("read a permission", lambda: self.repository.get_collaborator_permission(login))
        return permission in ("admin", "write")

    def commit(self, revision: str) -> str | None:
        return if_found("find a commit", lambda: str(self.repository.get_commit(revision).raw_data["sha"]))

    def parents(self, sha: str) -> list[str]:
        found = if_found("read a commit", lambda: [each.sha for each in self.repository.get_git_commit(sha).parents])
        return found or []

    def is_ancestor(self, sha: str, of: str) -> bool:
        return if_found("compare commits", lambda: self.repository.compare(sha, of).status) in ("ahead", "identical")

    def changed_paths(self, base: str, head: str) -> list[str] | None:
        """Both names of a renamed file. None if there are more than GitHub lists."""
        files = retrying("compare commits", lambda: self.repository.compare(base, head).raw_data["files"])
        paths = [file[key] for file in files for key in ("filename", "previous_filename") if file.get(key)]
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

    def edit_issue(self, number: int, body: str, *, title: str | None = None, is_open: bool = True) -> None:
        issue, state = self.repository.get_issue(number), "open" if is_open else "closed"
        retrying("edit an issue", lambda: issue.edit(title or NotSet, body, state=state))

    def status(self, sha: str, context: str) -> Status | None:
        def read() -> Status | None:
            newest_first = self.repository.get_commit(sha).get_statuses()
            found = next((status for status in newest_first if status.context == context), None)
            return Status(found.state, found.description or "", found.target_url or "") if found else None

        return if_found("read the status", read)

    def set_status(self, sha: str, context: str, status: Status) -> None:
        commit = self.repository.get_commit(sha)
        retrying("set the status", lambda: commit.create_status(status.state, status.url, status.description, context))

    def _comment(self, number: int, comment_id: int) -> IssueComment:
        return self.repository.get_issue(number).get_comment(comment_id)


def _plain(comment: IssueComment) -> Comment:
    return Comment(comment.id, comment.body or "", comment.html_url, comment.updated_at)


def _plain_issue(issue: GitHubIssue) -> Issue:
    return Issue(issue.number, issue.body or "", issue.html_url, issue.state == "open")
