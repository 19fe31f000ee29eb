"""Cache entries that are made once, however many runs want them and however those runs end."""

import contextlib
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from bench_suite.checksums import is_intact, write_checksums

# The coarsest file timestamps (FAT's) tick every 2 s. A younger file could change again without its stamp changing.
SETTLED_SECONDS = 2


def cache_root() -> Path:
    return user_cache_path("perfbot")


def content_key(*parts: object) -> str:
    """A key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def cached_entry(
    kind: str, key: str, fill: Callable[[Path], object], is_usable: Callable[[Path], bool] = lambda _: True
) -> Path:
    """The folder `cache_root()/kind/key`, which `fill(folder)` has filled in this run or an earlier one.

    The entry counts only while it matches its checksums: an exception or Ctrl-C removes the folder, and the next caller
    clears what a killed run left or the disk damaged.
    """
    entry = cache_root() / kind / key
    # Keys share locks, so that lock files, which can't be removed safely, don't pile up.
    with FileLock(cache_root() / "locks" / f"{kind}-{key[:2]}.lock"):
        mark_used(entry)
        if is_intact(entry) and is_usable(entry):
            return entry
        remove(entry)
        try:
            entry.mkdir(parents=True)
            fill(entry)
            write_checksums(entry)
        except BaseException:
            remove(entry)
            raise
    return entry


def eviction_lock() -> FileLock:
    return FileLock(cache_root() / "locks" / "eviction.lock")


def mark_used(folder: Path) -> None:
    """A folder that is dated after the start of a run is not evicted until that run ends."""
    with eviction_lock(), contextlib.suppress(FileNotFoundError):
        os.utime(folder)


def remove(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink(missing_ok=True)
    with contextlib.suppress(RecursionError):  # one build's deep folders must not fail all later runs
        shutil.rmtree(path, ignore_errors=True)


def file_stamp(path: Path) -> str:
    """A key that changes whenever the file does, without reading it unless it has only just been written."""
    status = path.stat()
    if time.time() - status.st_ctime < SETTLED_SECONDS:
        return _hash_file(path)
    return content_key(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def file_sha256(path: Path) -> str:
    """The file's SHA-256, remembered until the file changes."""
    entry = cached_entry("hashes", file_stamp(path), lambda folder: (folder / "sha256").write_text(_hash_file(path)))
    return (entry / "sha256").read_text()


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
