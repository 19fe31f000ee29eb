"""The history: a file for each run, in a folder or on a branch of `origin`. No file is ever changed."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from bot.compare.progress import Tell, counting
from bot.core.documents import MAX_BYTES, TOO_LARGE, Document, parse_document, read_document
from bot.core.errors import InputError, RunError
from bot.github.api.retries import retrying
from bot.nightly.records import Run
from bot.system.files import write_whole
from bot.system.git import BOT_EMAIL, BOT_NAME, Git

_REFS = "refs/perfbot/"
_HOLDERS = "refs/perfbot-kept/"
_IDENTITY = ("-c", f"user.name={BOT_NAME}", "-c", f"user.email={BOT_EMAIL}", "-c", "commit.gpgSign=false")


def read_file(path: Path, model: type[Document]) -> Document:
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        raise InputError(f"{path.name} is not a file")
    return parse_document(read_document(path, path.name), model, path.name, "is damaged")


@contextlib.contextmanager
def only_writer(lock_file: Path, tell: Tell) -> Iterator[None]:
    """A run is planned from the runs before it, so two must not overlap."""
    lock = FileLock(lock_file)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        tell("Waiting for another nightly run on this history")
        held = lock.acquire()
    with held:
        yield


class Folder:
    """`credentials` are options for git, with which it can reach `origin`."""

    def __init__(self, path: Path, tell: Tell = lambda _: None, credentials: tuple[str, ...] = ()) -> None:
        self.path, self.tell, self.credentials = path, tell, credentials

    def runs(self, on_damage: Callable[[str], None]) -> Iterator[Run]:
        """Oldest first, and one at a time, as years of reports would fill the memory."""
        self.tell("Reading the history")
        folder = self.path / "runs"
        # Not `glob`, to which a folder that can't be read is an empty one.
        paths = sorted(folder.iterdir()) if folder.exists() else []
        paths = [path for path in paths if path.suffix == ".json" and not path.name.startswith(".")]
        seen, damage = set[str](), ""
        for path in counting(paths, "runs read", self.tell):
            try:
                run = read_file(path, Run)
            except InputError as error:
                on_damage(damage := str(error))
                continue
            if run.id not in seen:  # a copy of a file is not another run
                seen.add(run.id)
                yield run
        if damage and not seen:  # starting afresh would clear whatever has got worse since
            raise InputError(f"no run of the history can be read; restore or remove its files: {damage}")

    def append(self, run: Run) -> None:
        if len(data := run.model_dump_json().encode()) > MAX_BYTES:
            raise RunError(f"the run is {TOO_LARGE}")
        (self.path / "runs").mkdir(parents=True, exist_ok=True)
        write_whole(self.path / "runs" / f"{run.id}.json", data)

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
        kept = git.run("for-each-ref", "--format=%(objectname)", _REFS).split()
        holder = _empty_commit(git, "Keep the commits that nightly runs will race", sorted(set(kept)))
        push = (*self.credentials, "push", "--quiet", "origin", f"+{holder}:{self._holder}")
        retrying("store the refs", lambda: git.run(*push))

    def fetch(self) -> None:
        self.tell("Fetching the history")
        retrying("send the history", self._catch_up)
        refs = [f"+{prefix}*:{prefix}*" for prefix in (_REFS, _HOLDERS)]  # earlier releases pushed the former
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
