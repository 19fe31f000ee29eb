"""The commits that a pull request is raced on: its merge into the tip of its base, or its entry in the merge queue.

GitHub's own test merge can be twelve hours behind that tip, so we make the merge. An entry of the queue is compared
with its target branch, and not with the entry ahead of it.
"""

import tempfile
from dataclasses import replace

from bot.compare.request import Request
from bot.core.errors import InputError
from bot.github.api.client import Client
from bot.github.api.events import Queued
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


def queue_base(github: Client, entry: Queued, branch: str) -> str:
    """The commit of the target branch that the entry is built on."""
    return github.merge_base(f"refs/heads/{branch}", entry.base)


def pulls_ahead(github: Client, base: str, head: str) -> list[int]:
    """Those whose entries lie between the two commits. Some may have been merged since."""
    parents, waiting = github.first_parents(base, head), {entry.sha: entry.pull for entry in github.merge_queue()}
    pulls, commit = [], parents.get(head)
    while commit in parents:
        pulls.append(waiting.get(commit) or github.merged_pull(commit))
        commit = parents[commit]
    return [pull for pull in dict.fromkeys(pulls) if pull]
