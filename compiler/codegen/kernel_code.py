"""Writes a model's kernels, and links them into one object file."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from compiler.kernels.kernel import Kernel
from compiler.llvm.emitter import Emitter
from compiler.llvm.machine_code import optimised, target_machine
from compiler.progress import PROGRESS
from compiler.target import Target


@contextmanager
def _kernel_module(symbols: dict[Kernel, str], target: Target) -> Iterator[tuple[Any, int]]:
    """Optimised. Also gives the scratch bytes that a thread needs."""
    machine, modules, scratch_bytes = target_machine(target), [], 0
    with llvm.create_context() as context, ExitStack() as opened:
        for number, (kernel, symbol) in enumerate(symbols.items(), start=1):
            PROGRESS.debug("writing kernel %d of %d", number, len(symbols))
            text, needed = _kernel_text(kernel, symbol, target)
            modules.append(opened.enter_context(optimised(text, machine, context)))
            scratch_bytes = max(scratch_bytes, needed)
            gc.collect(0)  # as Python objects, all of a model's instructions would take over 100 MB
        yield _linked(modules or [opened.enter_context(optimised("", machine, context))]), scratch_bytes


def _kernel_text(kernel: Kernel, symbol: str, target: Target) -> tuple[str, int]:
    code = Emitter(ir.Module(), symbol, target)
    kernel.write_function(code)
    return str(code.builder.module), sum(code.scratch_sizes)


def _linked(modules: list[Any]) -> Any:
    """By halves, because llvmlite verifies the whole result after each link."""
    if len(modules) > 1:
        half = len(modules) // 2
        _linked(modules[:half]).link_in(_linked(modules[half:]))
    return modules[0]


def compile_kernels(symbols: dict[Kernel, str], target: Target) -> tuple[bytes, int]:
    """Object code, and the scratch bytes that a thread needs."""
    with _kernel_module(symbols, target) as (module, scratch_bytes):
        PROGRESS.debug("making machine code")
        return bytes(target_machine(target).emit_object(module)), scratch_bytes


def kernel_listing(symbols: dict[Kernel, str], target: Target, as_assembly: bool) -> str:
    """LLVM IR, or assembly."""
    with _kernel_module(symbols, target) as (module, _):
        return str(target_machine(target).emit_assembly(module) if as_assembly else module)
