"""Cache entries that are made once, however many runs want them and however those runs end."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

COMPLETE_MARKER = ".complete"
# The coarsest file timestamps (FAT's) tick every 2 s. A younger file could change again without its stamp changing.
SETTLED_SECONDS = 2


def cache_root() -> Path:
    return user_cache_path("perfbot")


def content_key(*parts: object) -> str:
    """A key for anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def cached_entry(kind: str, key: str, fill: Callable[[Path], object]) -> Path:
    """The folder `cache_root()/kind/key`, which `fill(folder)` has filled in this run or an earlier one.

    `fill` gets the empty folder at its final path, because a virtual environment can't be moved. The entry exists only
    once its marker does: an exception or Ctrl-C removes the folder, and the next caller clears what a killed run left.
    """
    entry = cache_root() / kind / key
    marker = entry / COMPLETE_MARKER
    if marker.exists():
        return entry
    with FileLock(cache_root() / "locks" / f"{kind}-{key}.lock"):
        if marker.exists():
            return entry
        shutil.rmtree(entry, ignore_errors=True)
        try:
            entry.mkdir(parents=True)
            fill(entry)
            marker.touch()
        except BaseException:
            shutil.rmtree(entry, ignore_errors=True)
            raise
    return entry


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
