"""An entry of the merge queue is compared with its target branch, and not with the entry ahead of it.

A queue may be set to merge entries that failed, if a later one passes. So each answers for all that it would merge.
"""

from bot.github.client import Client
from bot.github.events import Queued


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
