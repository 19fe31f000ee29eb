"""What the history needs to know about commits."""

import re
from datetime import datetime

from bot.builds.git import Git
from bot.builds.revisions import resolve_head
from bot.errors import InputError
from bot.history.records import Commit
from bot.report.page import one_line

_MOST_CHARACTERS = 200


def describe(git: Git, revision: str) -> Commit:
    sha = resolve_head(git, revision).commit
    fields = git.run("log", "-1", "--no-show-signature", "--format=%cI%x00%aN%x00%s", sha, "--").split("\0")
    author, title = (one_line(text)[:_MOST_CHARACTERS] for text in fields[1:3])
    return Commit(sha=sha, title=title, author=author, time=datetime.fromisoformat(fields[0]))


def between(git: Git, old: str, new: str) -> list[str]:
    """The main line after `old`, up to and with `new`, oldest first."""
    return git.run("rev-list", "--first-parent", "--reverse", f"{old}..{new}", "--").split()


def parents(git: Git, sha: str) -> list[str]:
    return git.run("rev-parse", f"{sha}^@").split()


def is_ancestor(git: Git, sha: str, of: str) -> bool:
    return git.ask("merge-base", "--is-ancestor", sha, of) is not None


def since(git: Git, start: str, head: str) -> list[str]:
    """The main line from a revision or a day on, oldest first."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", start) and not git.commit(start):
        try:
            day = datetime.fromisoformat(f"{start}T00:00Z")
        except ValueError as error:
            raise InputError(f"{start} is not a date: {error}") from error
        return git.run("rev-list", "--first-parent", "--reverse", f"--since={day.isoformat()}", head, "--").split()
    first = resolve_head(git, start).commit
    if not is_ancestor(git, first, head):
        raise InputError(f"{start} is not an ancestor of HEAD")
    return [first, *between(git, first, head)]


def web_address(git: Git) -> str | None:
    """Of `origin`, without any credentials."""
    url = git.ask("remote", "get-url", "origin") or ""
    if match := re.fullmatch(r"(https?)://(?:[^/]*@)?([\w.:-]+)/([\w./-]+?)(?:\.git)?/?", url):
        return f"{match[1]}://{match[2]}/{match[3]}"
    match = re.fullmatch(r"(?:ssh://)?[\w.-]+@([\w.-]+)(?::\d+/|[:/])([\w./-]+?)(?:\.git)?/?", url)
    return f"https://{match[1]}/{match[2]}" if match else None
