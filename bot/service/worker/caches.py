"""A worker's disk: a cache for each repository, kept within a limit. Nothing here may run while the sandbox does."""

import math
import os
import secrets
import subprocess
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from bot.builds.environments import abandoned_homes
from bot.core.errors import RunError
from bot.system.cache import ALL_FOLDERS, Quota

_RESERVE_BYTES = 2**30  # for the database and the rest of the machine
_RESERVE_FILES = 10_000
_HEADROOM_BYTES = 5 * 2**30


class DiskLimit(RunError):
    pass


class WorkerCache:
    """Laid out as OWNER/NAME/WHOSE/perfbot/KIND/ENTRY, where the pipeline sees WHOSE as its cache home."""

    def __init__(self, data: Path, limit: int) -> None:
        self._root, self._limit = (data / "caches").resolve(), limit  # it may be a link to a larger disk
        self._scratch = self._root / ".scratch"
        self._root.mkdir(exist_ok=True)
        self._free_at_start = 0
        self._quota = Quota(tuple(f"*/*/*/perfbot/{each}" for each in (*ALL_FOLDERS, "tools/*")), math.inf, limit)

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
        """To the limit for all caches together, and until the disk has room for a task."""
        self._sweep()
        _unlock(self._root)
        sizes = _disk_usage(self._quota.folders(self._root))
        room = min(self._limit, sum(sizes.values()) + self._free() - _HEADROOM_BYTES)
        self._remove(replace(self._quota, most_bytes=room).excess(self._root, sizes.get))

    def _sweep(self) -> None:
        """What a sandbox that was killed has left."""
        self._scratch.mkdir(exist_ok=True)
        left = [*self._root.glob("*/*/*/perfbot/workers"), *self._root.glob("*/*/*/perfbot/locks")]
        for builds in self._root.glob("*/*/*/perfbot/builds"):
            left += abandoned_homes(builds)
        self._remove(left)

    def _remove(self, paths: Iterable[Path]) -> None:
        """Each is moved away first, so that a half-removed one is never taken for whole."""
        for path in list(paths):
            if path.parent.resolve() != path.parent:  # a link that the sandbox has left may lead anywhere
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


def _disk_usage(folders: Iterable[Path]) -> dict[Path, int]:
    """The sizes in the folders' checksum files are not believed, as a build can write them."""
    names = b"".join(os.fsencode(folder) + b"\0" for folder in folders)
    command = ["du", "--summarize", "--block-size=1", "--null", "--files0-from=-"]
    lines = os.fsdecode(subprocess.run(command, input=names, capture_output=True).stdout).split("\0")[:-1]
    return {Path(name): int(size) for size, name in (line.split("\t", 1) for line in lines)}
