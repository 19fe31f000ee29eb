"""A machine's own clone of each repository, so that its history is fetched only once."""

import shutil
import threading
from collections import defaultdict
from pathlib import Path

from bot.service.context import Context
from bot.system.git import Git

DEFAULT_BRANCH = "refs/default-branch"
_REFS = (f"+HEAD:{DEFAULT_BRANCH}", "+refs/heads/*:refs/remotes/origin/*")
_fetching = defaultdict[str, threading.RLock](threading.RLock)


def clone_of(context: Context, repository: str) -> Git:
    return Git(context.settings.data / "clones" / repository)


def updated_clone(context: Context, repository: str, *commits: str) -> Git:
    git = clone_of(context, repository)
    with _fetching[repository]:
        for lock in git.root.glob(".git/**/*.lock"):  # of a git that was killed
            lock.unlink()
        context.fetch(repository, [*_REFS, *commits], git.root)
        git.ask("-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")
    return git


def copy_clone(context: Context, repository: str, commits: list[str], destination: Path) -> None:
    """For one task, whose sandbox must not reach the clone itself."""
    with _fetching[repository]:
        shutil.copytree(updated_clone(context, repository, *commits).root, destination)
    context.fetch_lfs(repository, commits, destination)  # not into the clone, which would keep every version
