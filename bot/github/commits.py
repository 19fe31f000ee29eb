"""A job's commits on the machine that measures: fetching them, and merging the pull request into its base.

GitHub's own test merge can be twelve hours behind the tip of the base, so we make the merge.
"""

import base64
import contextlib
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bot.compare.request import Request
from bot.core.errors import InputError
from bot.github.api.retries import retrying
from bot.system.git import BOT_EMAIL, BOT_NAME, Git, GitError

STALL_SECONDS = 300  # left to itself, git waits for ever on a connection that has gone quiet
_TAGS = "+refs/tags/*:refs/tags/*"
_IDENTITY = f"{BOT_NAME} <{BOT_EMAIL}>"


class MergeConflict(InputError):
    def __init__(self) -> None:
        super().__init__("the pull request has a merge conflict")


def fetch(revisions: Sequence[str], url: str, token: str, repository: Path) -> None:
    """With their history and the tags: a merge needs the one, and a build may ask git for its version."""
    repository.mkdir(parents=True, exist_ok=True)
    git = Git(repository)
    git.run("init", "--quiet", "--template=")
    git.run("config", "remote.origin.url", url)  # relative submodule URLs start from it
    with git_credentials(url, token) as options:
        command = (*options, "fetch", "--quiet", "--prune", "origin", _TAGS, *revisions)
        retrying("send the commits", lambda: git.run(*command))


def fetch_lfs(git: Git, credentials: Sequence[str], commits: Collection[str]) -> None:
    """Now, as there is no token later. What can't be had stays a pointer, which the comparison names."""
    git.ask(*credentials, "lfs", "fetch", "origin", *commits)


@contextlib.contextmanager
def git_credentials(url: str, token: str) -> Iterator[tuple[str, ...]]:
    """Options for git. The token is in a private file, so neither the repository nor a process list shows it."""
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    with tempfile.NamedTemporaryFile("w", buffering=1) as settings:
        # The empty value drops a header that a checkout has left in the repository.
        settings.write(f'[http "{url}"]\nextraHeader =\nextraHeader = Authorization: Basic {credentials}\n')
        settings.write(f"lowSpeedLimit = 1\nlowSpeedTime = {STALL_SECONDS}\n")
        yield "-c", f"include.path={settings.name}"


def with_merges(request: Request) -> Request:
    """The head becomes the merge of all of `request.merged`, and the base that of all but the last."""
    if not request.merged:
        return request
    git, (base, *between, head) = Git(request.repository), request.merged
    for commit in between:
        base = merge(git, base, commit)
    return replace(request, base=base, head=merge(git, base, head))


def merge(git: Git, base: str, head: str) -> str:
    """The same commit on every machine, so that shards agree. Nothing is checked out."""
    if git.ask("merge-base", base, head) == base:
        return head
    try:
        tree = git.run("merge-tree", "--write-tree", base, head)
    except GitError as error:
        if error.exit_code == 1:
            raise MergeConflict from error
        raise InputError(f"it can't be merged, which takes git 2.38 or later ({error})") from error
    time = max(map(int, git.run("show", "--no-patch", "--no-show-signature", "--format=%ct", base, head).split()))
    # Not `commit-tree`, which asks the machine who we are.
    with tempfile.NamedTemporaryFile("w", buffering=1) as commit:
        commit.write(f"tree {tree}\nparent {base}\nparent {head}\n")
        commit.write(f"author {_IDENTITY} {time} +0000\ncommitter {_IDENTITY} {time} +0000\n\nMerge {head}\n")
        return git.run("hash-object", "-w", "-t", "commit", commit.name)
