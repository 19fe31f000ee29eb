"""The two ways in which a run ends without a report."""

import errno
import os

DISK_FULL = os.strerror(errno.ENOSPC)


class InputError(Exception):
    """The user has something to correct. The message says what."""


class RunError(Exception):
    """The machine let the run down, so neither side is to blame."""
