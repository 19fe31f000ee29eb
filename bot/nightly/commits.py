"""What the history needs to know about commits."""

import re
from datetime import datetime

from bot.builds.revisions import resolve_head
from bot.core.errors import InputError
from bot.nightly.records import Commit
from bot.report.page import one_line
from bot.system.git import Git

_MOST_CHARACTERS = 200


def describe(git: Git, revision: str) -> Commit:
    return describe_line(git, resolve_head(git, revision).commit, 1)[0]


def describe_line(git: Git, last: str, count: int) -> list[Commit]:
    """That many commits of the main line, up to and with `last`, oldest first."""
    options = ("-z", f"-{count}", "--first-parent", "--no-show-signature", "--format=%H%n%cI%n%aN%n%s")
    records = (record.split("\n", 3) for record in reversed(git.records("log", *options, last, "--")))
    return [
        Commit(sha=sha, time=datetime.fromisoformat(time), author=_shown(author), title=_shown(title))
        for sha, time, author, title in records
    ]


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


def _shown(text: str) -> str:
    return one_line(text)[:_MOST_CHARACTERS]
