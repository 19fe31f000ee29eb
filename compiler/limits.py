"""Refuses what cannot fit, before any time is spent on it."""

import os

from compiler.errors import UnsupportedError

_INSTALLED_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(nbytes: int, what: object) -> None:
    if nbytes > _INSTALLED_BYTES:
        needed, installed = nbytes / 1e9, _INSTALLED_BYTES / 1e9
        raise UnsupportedError(f"{what} needs {needed:,.1f} GB of memory, and this machine has {installed:,.1f} GB")
