"""Links object code into this process."""

import ctypes
import weakref
from collections.abc import Iterable

import llvmlite.binding as llvm

from compiler.llvm.machine_code import initialise_llvm

NativeFunction = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)  # calls release the GIL


class Library:
    """The code stays mapped for as long as this object lives."""

    def __init__(self, code: bytes, symbols: Iterable[str]) -> None:
        initialise_llvm()
        symbols = set(symbols)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        engine = llvm.create_lljit_compiler(use_jit_link=True)
        tracker = builder.link(engine, "library")
        self.addresses: dict[str, int] = {symbol: tracker[symbol] for symbol in symbols}
        # The garbage collector would close the two in any order. At exit, a daemon thread may still be in the code.
        weakref.finalize(self, lambda: (tracker.close(), engine.close())).atexit = False
