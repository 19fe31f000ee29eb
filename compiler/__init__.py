"""onnx86: compiles ONNX models to x86 machine code."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from compiler.errors import CompilerError, InputError, ModelError, UnsupportedError
from compiler.locks import COMPILING

if TYPE_CHECKING:
    from compiler.model import CompiledModel, compile, load

__all__ = ["CompiledModel", "CompilerError", "InputError", "ModelError", "UnsupportedError", "compile", "load"]


def __getattr__(name: str) -> Any:
    # LLVM and ONNX take half a second to import, which `onnx86 --help` should not pay.
    if name in __all__:
        with COMPILING:
            globals()[name] = getattr(import_module("compiler.model"), name)
        return globals()[name]
    raise AttributeError(f"module 'compiler' has no attribute {name!r}")
