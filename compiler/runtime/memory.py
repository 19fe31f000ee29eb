"""The one block that holds a model's constants and its arena."""

import ctypes
import mmap
from contextlib import suppress

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.graph import Array
from compiler.limits import require_memory

_HUGE_PAGE = 2 << 20
_LIBC = ctypes.CDLL(None)


def allocate(nbytes: int) -> Array:
    """Zeroed bytes on huge pages: weights stream faster, and cache conflicts no longer depend on which pages we got."""
    require_memory(nbytes, "the model")
    try:
        block = mmap.mmap(-1, nbytes + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise UnsupportedError(f"cannot allocate {nbytes / 1e9:,.1f} GB for the model") from error
    if nbytes > _HUGE_PAGE // 4:
        with suppress(OSError):  # a kernel built without them
            block.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(block, np.uint8)
    start = -array.ctypes.data % _HUGE_PAGE
    return array[start : start + nbytes]


def trim_heap() -> None:
    """Gives freed memory back to the system. glibc would keep it."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
