"""A worker's disk: a cache for each repository, kept within a limit. Nothing here may run while the jail does."""

import os
import secrets
import stat
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from bot.builds.manifests import abandoned_homes
from bot.core.errors import RunError

_RESERVE_BYTES = 2**30  # for the database and the rest of the machine
_RESERVE_FILES = 10_000
_HEADROOM_BYTES = 5 * 2**30


class DiskLimit(RunError):
    pass


class Caches:
    """Laid out as OWNER/NAME/WHOSE/perfbot/KIND/ENTRY, where the pipeline sees WHOSE as its cache home."""

    def __init__(self, data: Path, limit: int) -> None:
        self._root, self._limit = (data / "caches").resolve(), limit  # it may be a link to a larger disk
        self._scratch = self._root / ".scratch"
        self._root.mkdir(exist_ok=True)
        self._free_at_start = 0

    def folder(self, repository: str, owner: str | None) -> Path:
        """The repository's, or one that only this owner's code has."""
        folder = self._root / repository / (owner or "shared")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def begin(self) -> Path:
        """An empty folder for one task, whose use of the disk counts from now."""
        self._sweep()
        self._free_at_start = self._free()
        (self._scratch / "task").mkdir()
        return self._scratch / "task"

    def check(self) -> None:
        """By free space, which also shows files that are deleted and still open."""
        status = os.statvfs(self._root)
        if self._free() < _RESERVE_BYTES or (status.f_files and status.f_favail < _RESERVE_FILES):
            raise DiskLimit("the machine's disk is nearly full")
        if self._free_at_start - self._free() > self._limit:
            raise DiskLimit(f"it wrote more than the limit of {self._limit / 2**30:.3g} GB")

    def drop_tools(self, owner: str) -> None:
        self._remove(self._root.glob(f"*/*/*/perfbot/tools/{owner}"))

    def trim(self) -> None:
        """The least recently used entries go first."""
        self._sweep()
        sizes = self._sizes()
        excess, doomed = max(sum(sizes.values()) - self._limit, _HEADROOM_BYTES - self._free()), []
        for entry in sorted(sizes, key=_last_use) if excess > 0 else []:
            doomed.append(entry)
            if (excess := excess - sizes[entry]) <= 0:
                break
        self._remove(doomed)

    def _sweep(self) -> None:
        """What a jail that was killed has left."""
        self._scratch.mkdir(exist_ok=True)
        left = [*self._root.glob("*/*/*/perfbot/workers"), *self._root.glob("*/*/*/perfbot/locks")]
        for builds in self._root.glob("*/*/*/perfbot/builds"):
            left += abandoned_homes(builds)
        self._remove(left)

    def _sizes(self) -> dict[Path, int]:
        entries = [entry for entry in self._root.glob("*/*/*/perfbot/*/*") if entry.parent.name != "builds"]
        entries += self._root.glob("*/*/*/perfbot/builds/files/*")
        if not entries:
            return {}
        _unlock(self._root)
        names = b"".join(os.fsencode(entry) + b"\0" for entry in entries)
        command = ["du", "--summarize", "--block-size=1", "--null", "--files0-from=-"]
        lines = os.fsdecode(subprocess.run(command, input=names, capture_output=True).stdout).split("\0")[:-1]
        return {Path(name): int(size) for size, name in (line.split("\t", 1) for line in lines)}

    def _remove(self, paths: Iterable[Path]) -> None:
        """Each is moved away first, so that a half-removed one is never taken for whole."""
        for path in list(paths):
            if path.parent.resolve() != path.parent:  # a link that the jail has left may lead anywhere
                continue
            if path.is_dir() and not path.is_symlink():
                path.chmod(0o700)
            path.rename(self._scratch / secrets.token_hex(8))
        _unlock(self._scratch)
        subprocess.run(["find", self._scratch, "-mindepth", "1", "-delete"])

    def _free(self) -> int:
        status = os.statvfs(self._root)
        return status.f_bavail * status.f_frsize


def _unlock(folder: Path) -> None:
    """Untrusted code may have left folders that can't be entered, nested deeper than Python can walk."""
    locked = ("-type", "d", "!", "-perm", "-700")
    subprocess.run(["find", folder, *locked, "-execdir", "chmod", "u+rwx", "{}", ";"], env={"PATH": os.defpath})


def _last_use(entry: Path) -> float:
    """Listing a folder is no use of it, and reading a file in it is. A build can leave any link, and any date."""
    status, now = entry.lstat(), time.time()
    inside = map(Path.lstat, entry.iterdir()) if stat.S_ISDIR(status.st_mode) else ()
    times = [status.st_mtime, *(each.st_atime for each in inside if stat.S_ISREG(each.st_mode))]
    return max((moment for moment in times if moment <= now), default=0)
