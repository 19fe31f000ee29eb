"""A history on a branch of `origin`."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from bot.compare.progress import Tell
from bot.core.errors import InputError
from bot.github.api.retries import retrying
from bot.nightly.records import Run
from bot.nightly.storage import REFS, Folder
from bot.system.git import Git

_HOLDERS = "refs/perfbot-kept/"
_IDENTITY = ("-c", "user.name=perfbot", "-c", "user.email=perfbot@example.invalid", "-c", "commit.gpgSign=false")


class Branch(Folder):
    """Checked out in a folder of its own. The commits that later runs need are kept in `origin` too."""

    def __init__(self, path: Path, name: str, credentials: tuple[str, ...], tell: Tell) -> None:
        super().__init__(path, tell, credentials)
        self._git, self._ref = Git(path), f"refs/heads/{name}"
        self._holder = f"{_HOLDERS}{name}"

    def append(self, run: Run) -> None:
        def attempt() -> None:
            self._catch_up()  # someone else's push may be why the last attempt was rejected
            Folder.append(self, run)
            self._git.run("add", "--force", "runs")
            if self._git.run("status", "--porcelain"):  # or else the last attempt did land
                self._git.run(*_IDENTITY, "commit", "--quiet", "--message", f"Measure {run.commit.sha[:7]}")
                self._git.run(*self.credentials, "push", "--quiet", "origin", f"HEAD:{self._ref}")

        retrying("store the history", attempt)

    def keep(self, git: Git, anchor: str, commits: Collection[str]) -> None:
        super().keep(git, anchor, commits)
        # GITHUB_TOKEN may not push a ref to a commit with old workflow files, so they are the parents of an empty one.
        kept = git.run("for-each-ref", "--format=%(objectname)", REFS).split()
        holder = _empty_commit(git, "Keep the commits that nightly runs will race", sorted(set(kept)))
        push = (*self.credentials, "push", "--quiet", "origin", f"+{holder}:{self._holder}")
        retrying("store the refs", lambda: git.run(*push))

    def fetch(self) -> None:
        self.tell("Fetching the history")
        retrying("send the history", self._catch_up)
        refs = [f"+{prefix}*:{prefix}*" for prefix in (REFS, _HOLDERS)]  # earlier releases pushed the former
        fetch = (*self.credentials, "fetch", "--quiet", "--no-tags", "origin", *refs)
        retrying("send the refs", lambda: self._git.run(*fetch))

    def _catch_up(self) -> None:
        if self._git.run(*self.credentials, "ls-remote", "origin", self._ref):
            self._git.run(*self.credentials, "fetch", "--quiet", "--no-tags", "origin", self._ref)
            self._git.run("reset", "--quiet", "--hard", "FETCH_HEAD")
        else:
            self._git.run("reset", "--quiet", "--hard", _empty_commit(self._git))


@contextlib.contextmanager
def on_branch(git: Git, name: str, credentials: tuple[str, ...] = (), tell: Tell = lambda _: None) -> Iterator[Branch]:
    if not git.ask("remote", "get-url", "origin"):
        raise InputError("a history on a branch needs a remote named origin; or name a folder with --history")
    if git.ask("check-ref-format", f"refs/heads/{name}") is None:
        raise InputError(f"{name!r} is not a valid name for a branch")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "history")
        git.run("worktree", "add", "--quiet", "--detach", path, _empty_commit(git))
        try:
            branch = Branch(path, name, credentials, tell)
            branch.fetch()
            if any(path.glob("[!.]*")) and not (path / "runs").is_dir():
                raise InputError(f"the branch {name} holds something other than a history")
            yield branch
        finally:
            git.run("worktree", "remove", "--force", path)


def _empty_commit(git: Git, message: str = "Start the history", parents: Sequence[str] = ()) -> str:
    tree = git.run("hash-object", "-w", "-t", "tree", os.devnull)
    return git.run(*_IDENTITY, "commit-tree", tree, "-m", message, *(word for sha in parents for word in ("-p", sha)))
