"""The history: a file for each run, in a folder. No file is ever changed."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from bot.compare.progress import Tell, counting
from bot.core.documents import MAX_BYTES, TOO_LARGE, parse_document, read_document
from bot.core.errors import InputError, RunError
from bot.core.plan import Record
from bot.nightly.records import Run
from bot.system.files import write_whole
from bot.system.git import Git

REFS = "refs/perfbot/"

Stored = TypeVar("Stored", bound=Record)


def read_file(path: Path, model: type[Stored]) -> Stored:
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
        wanted = {f"{REFS}anchor": anchor} | {f"{REFS}kept/{sha}": sha for sha in commits}
        listing = git.run("for-each-ref", "--format=%(refname) %(objectname)", REFS).split()
        present = dict(zip(listing[::2], listing[1::2], strict=True))
        for ref, sha in wanted.items():
            if present.get(ref) != sha and git.commit(sha):
                git.run("update-ref", ref, sha)
        for ref in present.keys() - wanted.keys():
            git.run("update-ref", "-d", ref)
