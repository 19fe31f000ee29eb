"""Links object code into this process."""

import ctypes
from collections.abc import Iterable

import llvmlite.binding as llvm

from compiler.codegen.machine_code import initialise_llvm

NativeFunction = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)  # calls release the GIL


class Library:
    """The code stays mapped for as long as this object lives."""

    def __init__(self, code: bytes, symbols: Iterable[str]) -> None:
        initialise_llvm()
        symbols = set(symbols)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for symbol in symbols:
            builder.export_symbol(symbol)
        self._engine = llvm.create_lljit_compiler(use_jit_link=True)
        self._tracker = builder.link(self._engine, "library")
        self.addresses: dict[str, int] = {symbol: self._tracker[symbol] for symbol in symbols}
