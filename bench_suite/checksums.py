"""A checksum of every file in a finished cache folder, so that one that is unfinished or damaged is never used."""

import contextlib
import hashlib
import json
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

import xxhash
from pydantic import TypeAdapter

CHECKSUMS_FILE = ".complete"  # two lines of JSON: the folder's size in bytes, and its checksums

_Checksums = dict[str, str | None]
_CHECKSUMS = TypeAdapter(_Checksums)


def write_checksums(folder: Path) -> None:
    _write(folder, {name: _checksum(folder / name) for name in _files(folder)})


def extend_checksums(folder: Path, suffix: str) -> None:
    """Also cover the files with this ending that have been added since."""
    known = _read(folder)
    if known and (added := [name for name in _files(folder) if name.endswith(suffix) and name not in known]):
        _write(folder, known | {name: _checksum(folder / name) for name in added})


def is_intact(folder: Path) -> bool:
    """Whether it was finished, and all that it held then is unchanged."""
    known = _read(folder)
    return known is not None and all(_checksum(folder / name) == checksum for name, checksum in known.items())


def finished_size(folder: Path) -> int | None:
    with contextlib.suppress(OSError, ValueError), (folder / CHECKSUMS_FILE).open("rb") as file:
        return int(file.readline(32))
    return None


def _files(folder: Path) -> Iterator[str]:
    for directory, folders, names in os.walk(folder):
        folders[:] = set(folders) - {".git"}  # git rewrites its index when it is only asked a question
        inner = os.path.relpath(directory, folder)
        yield from (f"{inner}/{name}" for name in names if (inner, name) != (".", CHECKSUMS_FILE))


def _checksum(path: Path) -> str | None:
    """A build may leave links, pipes and files that can't be read. None of them is opened."""
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            return str(path.readlink())
        with path.open("rb", buffering=0) as file:
            return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()
    except OSError:
        return None


def _read(folder: Path) -> _Checksums | None:
    with contextlib.suppress(OSError, ValueError):
        # Not pydantic's own JSON, which refuses file names that aren't UTF-8.
        return _CHECKSUMS.validate_python(json.loads((folder / CHECKSUMS_FILE).read_bytes().partition(b"\n")[2]))
    return None


def _write(folder: Path, checksums: _Checksums) -> None:
    size = sum((folder / name).lstat().st_size for name, checksum in checksums.items() if checksum)
    part = folder / f"{CHECKSUMS_FILE}-{secrets.token_hex(8)}"
    part.write_text(f"{size}\n{json.dumps(checksums)}")
    part.replace(folder / CHECKSUMS_FILE)
