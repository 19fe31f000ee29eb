"""The history: a file for each run, in a folder. No file is ever changed."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import ValidationError

from bot.builds.git import Git
from bot.errors import InputError, RunError
from bot.files import write_whole
from bot.history.records import Results, Run
from bot.history.telling import Tell, counting
from bot.samples import MAX_BYTES

REFS = "refs/perfbot/"
_TOO_LARGE = f"larger than the limit of {MAX_BYTES // 2**20} MB"

Stored = TypeVar("Stored", bound=Results)


def read_file(path: Path, model: type[Stored]) -> Stored:
    try:
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise InputError(f"{path.name} is {_TOO_LARGE if path.is_file() else 'not a file'}")
        return model.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is damaged: it is not UTF-8 text") from error
    except ValidationError as error:
        if any(each["loc"] == ("version",) and isinstance(each["input"], int) for each in error.errors()):
            raise InputError(f"{path.name} is from a later release of perfbot: upgrade to read it") from error
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:200] or "the file"
        raise InputError(f"{path.name} is damaged: {where}: {first['msg']}") from error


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
    def __init__(self, path: Path, tell: Tell = lambda _: None) -> None:
        self.path, self.tell = path, tell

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
            raise RunError(f"the run is {_TOO_LARGE}")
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
