"""The commits that a night needs, and that a fresh clone may lack."""

import re
from collections.abc import Collection

from bot.core.errors import RunError
from bot.history import commits
from bot.history.store import Folder
from bot.system.git import Git, GitError


def fetch_needed(git: Git, history: Folder, needed: Collection[str]) -> None:
    """A commit that `origin` no longer has is left for the night to report."""
    fetch = (*history.credentials, "fetch", "--quiet")
    # It takes the commits in between too, or a search would blame the oldest one that the clone has.
    if git.is_shallow and not all(commits.is_ancestor(git, revision, "HEAD") for revision in needed):
        history.tell("Fetching the rest of this shallow clone")
        try:
            git.run(*fetch, "--unshallow", "--tags", "origin")
        except GitError as error:
            raise RunError(
                f"this clone is shallow, and the commits to compare with can't be fetched ({error})"
            ) from error
    for revision in needed:
        if re.fullmatch(r"[0-9a-f]{40,64}", revision) and not git.commit(revision):
            git.ask(*fetch, "--no-tags", "origin", revision)
