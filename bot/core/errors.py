"""The two ways in which a run ends without a report."""

import contextlib
import errno
import os
import shutil
from pathlib import Path

DISK_FULL = os.strerror(errno.ENOSPC)
_NEARLY_FULL = 8 * 2**20  # bytes free


class InputError(Exception):
    """The user has something to correct. The message says what."""


class RunError(Exception):
    """The machine let the run down, so neither side is to blame."""


def is_disk_full(folder: Path) -> bool:
    """Not every program says why it couldn't write, and one that maps a file just crashes."""
    with contextlib.suppress(OSError):
        return shutil.disk_usage(folder).free < _NEARLY_FULL
    return False
