"""The server's own clone of each repository, in which bisects and nights find their commits."""

import threading
from collections import defaultdict

from bot.builds.git import Git
from bot.service.context import Context

DEFAULT_BRANCH = "refs/default-branch"
_REFS = (f"+HEAD:{DEFAULT_BRANCH}", "+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*")
_fetching: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def clone_of(context: Context, repository: str) -> Git:
    return Git(context.settings.data / "clones" / repository)


def updated_clone(context: Context, repository: str, *commits: str) -> Git:
    git = clone_of(context, repository)
    with _fetching[repository]:
        for lock in git.root.glob(".git/**/*.lock"):  # of a git that was killed
            lock.unlink()
        context.fetch(repository, [*_REFS, *commits], git.root, shallow=False)
        git.ask("-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")
    return git
