"""The history: a file for each run, in a folder or on a branch. No file is ever changed."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from bot.builds.git import Git
from bot.errors import InputError
from bot.history.records import Results, Run
from bot.samples import MAX_BYTES

DEFAULT_BRANCH = "perfbot-history"
_REFS = "refs/perfbot/"
_IDENTITY = ("-c", "user.name=perfbot", "-c", "user.email=perfbot@example.invalid", "-c", "commit.gpgSign=false")

Stored = TypeVar("Stored", bound=Results)


def read_file(path: Path, model: type[Stored]) -> Stored:
    try:
        with path.open("rb") as file:
            return model.model_validate_json(file.read(MAX_BYTES).removeprefix(b"\xef\xbb\xbf"))
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}") from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = "from a later release of perfbot" if first["loc"] == ("version",) else "damaged"
        where = ".".join(map(str, first["loc"]))[:200] or "the file"
        raise InputError(f"{path.name} is {cause}: {where}: {first['msg']}") from error


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def runs(self, on_damage: Callable[[str], None]) -> Iterator[Run]:
        """Oldest first, and one at a time, as years of reports would fill the memory."""
        for path in sorted((self.path / "runs").glob("*.json")):
            try:
                yield read_file(path, Run)
            except InputError as error:
                on_damage(str(error))

    def append(self, run: Run) -> None:
        folder = self.path / "runs"
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch, Path(scratch, "run").open("wb") as file:
            file.write(run.model_dump_json().encode())
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).rename(folder / f"{run.id}.json")

    def keep(self, git: Git, anchor: str, commits: Collection[str]) -> None:
        """Puts refs on the commits that later runs will race, so that a force push can't lose them."""
        wanted = {f"{_REFS}anchor": anchor} | {f"{_REFS}kept/{sha}": sha for sha in commits}
        listing = git.run("for-each-ref", "--format=%(refname) %(objectname)", _REFS).split()
        present = dict(zip(listing[::2], listing[1::2], strict=True))
        for ref, sha in wanted.items():
            if present.get(ref) != sha and git.commit(sha):
                git.run("update-ref", ref, sha)
        for ref in present.keys() - wanted.keys():
            git.run("update-ref", "-d", ref)


class Branch(Folder):
    """A branch of `origin`, checked out in a folder of its own. The kept refs are shared through `origin` too."""

    def __init__(self, path: Path, name: str, credentials: tuple[str, ...]) -> None:
        super().__init__(path)
        self._git, self._ref, self._credentials = Git(path), f"refs/heads/{name}", credentials

    def append(self, run: Run) -> None:
        def attempt() -> None:
            self._catch_up()  # someone else's push may be why the last attempt was rejected
            Folder.append(self, run)
            self._git.run("add", "--force", "runs")
            if self._git.run("status", "--porcelain"):  # or else the last attempt did land
                self._git.run(*_IDENTITY, "commit", "--quiet", "--message", f"Measure {run.commit.sha[:7]}")
                self._git.run(*self._credentials, "push", "--quiet", "origin", f"HEAD:{self._ref}")

        _retrying("store the history", attempt)

    def keep(self, git: Git, anchor: str, commits: Collection[str]) -> None:
        super().keep(git, anchor, commits)
        push = (*self._credentials, "push", "--quiet", "--prune", "origin", f"+{_REFS}*:{_REFS}*")
        _retrying("store the refs", lambda: git.run(*push))

    def fetch(self) -> None:
        _retrying("send the history", self._catch_up)
        fetch = (*self._credentials, "fetch", "--quiet", "--no-tags", "origin", f"+{_REFS}*:{_REFS}*")
        _retrying("send the refs", lambda: self._git.run(*fetch))

    def _catch_up(self) -> None:
        if self._git.run(*self._credentials, "ls-remote", "origin", self._ref):
            self._git.run(*self._credentials, "fetch", "--quiet", "--no-tags", "origin", self._ref)
            self._git.run("reset", "--quiet", "--hard", "FETCH_HEAD")
        else:
            self._git.run("reset", "--quiet", "--hard", _empty_commit(self._git))


@contextlib.contextmanager
def on_branch(git: Git, name: str, credentials: tuple[str, ...] = ()) -> Iterator[Branch]:
    if not git.ask("remote", "get-url", "origin"):
        raise InputError("a history on a branch needs a remote named origin; or name a folder with --history")
    if git.ask("check-ref-format", f"refs/heads/{name}") is None:
        raise InputError(f"{name!r} is not a valid name for a branch")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "history")
        git.run("worktree", "add", "--quiet", "--detach", path, _empty_commit(git))
        try:
            branch = Branch(path, name, credentials)
            branch.fetch()
            if any(path.glob("[!.]*")) and not (path / "runs").is_dir():
                raise InputError(f"the branch {name} holds something other than a history")
            yield branch
        finally:
            git.run("worktree", "remove", "--force", path)


def _empty_commit(git: Git) -> str:
    tree = git.run("hash-object", "-w", "-t", "tree", os.devnull)
    return git.run(*_IDENTITY, "commit-tree", tree, "-m", "Start the history")


def _retrying(what: str, call: Callable[[], object]) -> None:
    from bot.github.retries import retrying  # PyGithub is slow to import, and a folder has no use for it

    retrying(what, call)
