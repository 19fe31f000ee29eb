"""A pull request merged into the tip of its base. GitHub's own test merge can be twelve hours behind that."""

import tempfile
from dataclasses import replace

from bot.compare.request import Request
from bot.core.errors import InputError
from bot.system.git import Git, GitError

CONFLICT = "the pull request has a merge conflict"
_IDENTITY = "perfbot <perfbot@example.invalid>"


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
        cause = CONFLICT if error.exit_code == 1 else f"it can't be merged, which takes git 2.38 or later ({error})"
        raise InputError(cause) from error
    time = max(map(int, git.run("show", "--no-patch", "--no-show-signature", "--format=%ct", base, head).split()))
    with tempfile.NamedTemporaryFile(
        "w", buffering=1
    ) as commit:  # not `commit-tree`, which asks the machine who we are
        commit.write(f"tree {tree}\nparent {base}\nparent {head}\n")
        commit.write(f"author {_IDENTITY} {time} +0000\ncommitter {_IDENTITY} {time} +0000\n\nMerge {head}\n")
        return git.run("hash-object", "-w", "-t", "commit", commit.name)
