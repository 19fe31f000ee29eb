"""One thread compiles at a time, and a fork waits for it: the child would inherit locks that nobody releases."""

import logging  # noqa: F401 (its own hook must come after ours, as compiling logs; hooks run last to first)
import os
import sys
import threading
from contextlib import ExitStack

# Compiling also holds the locks of late imports and of cached properties.
COMPILING = threading.RLock()
_held_for_fork = ExitStack()


def _before_fork() -> None:
    _held_for_fork.enter_context(COMPILING)
    # Any thread may be inside LLVM to link or free code. llvmlite's lock has no public name.
    if binding := sys.modules.get("llvmlite.binding"):
        _held_for_fork.enter_context(binding.ffi.lib._lock)


def _after_fork() -> None:
    _held_for_fork.pop_all().close()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
