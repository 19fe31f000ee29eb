"""Whether a program failed for lack of disk space. Its own word is not enough: a head could say so to escape blame."""

import contextlib
import os
import tempfile
from pathlib import Path

from bench_suite.cache import cache_root
from bot.core.errors import DISK_FULL, is_disk_full

_ROOMY = 2**30  # bytes free. A program that found the disk full may have removed some files since
_ROOMY_INODES = 10_000
_MOST_OWN_BYTES = 4 * 2**30


def is_disk_to_blame(output: str, own_folder: Path | None) -> bool:
    """A worker that had room, and filled it with files in its own folder, is to blame itself."""
    folders = [cache_root()] if own_folder else [cache_root(), Path(tempfile.gettempdir())]
    is_full = is_disk_full(cache_root()) or (DISK_FULL in output and any(map(_is_tight, folders)))
    return is_full and not (own_folder and _size(own_folder) > _MOST_OWN_BYTES)


def _is_tight(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        status = os.statvfs(folder)
        is_short = status.f_bavail * status.f_frsize < _ROOMY or (status.f_files and status.f_favail < _ROOMY_INODES)
        return bool(is_short) and not status.f_flag & os.ST_RDONLY
    return False


def _size(folder: Path) -> int:
    total = 0
    for directory, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += Path(directory, name).lstat().st_blocks * 512
    return total
