"""LLVM modules to object code."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import Kernel
from compiler.target import Target


@cache
def initialise_llvm() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()


def _target_machine(target: Target) -> Any:
    initialise_llvm()
    features = ",".join(f"+{feature}" for feature in target.features)
    return llvm.Target.from_default_triple().create_target_machine(
        target.llvm_cpu, features, opt=2, reloc="pic", codemodel="small"
    )


@contextmanager
def _optimised(module: Any, machine: Any, context: Any) -> Iterator[Any]:
    """Loops arrive tiled, vectorised and unrolled. LLVM only tidies up, and must not reshape them."""
    module.triple = machine.triple
    # A context frees the modules that are still in it, so the order cannot be left to the garbage collector.
    with llvm.parse_assembly(str(module), context) as parsed:
        parsed.data_layout = str(machine.target_data)
        parsed.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1)))
        yield parsed


def object_code(module: Any, target: Target) -> bytes:
    machine = _target_machine(target)
    with llvm.create_context() as context, _optimised(module, machine, context) as parsed:
        return bytes(machine.emit_object(parsed))


@contextmanager
def _kernel_module(symbols: dict[Kernel, str], target: Target) -> Iterator[tuple[Any, int]]:
    """Optimised. Also gives the scratch bytes that a thread needs."""
    machine, scratch_bytes = _target_machine(target), 0
    with llvm.create_context() as context, _optimised(ir.Module(), machine, context) as whole:
        for kernel, symbol in symbols.items():
            module = ir.Module()
            scratch_bytes = max(scratch_bytes, _emit(kernel, Emitter(module, symbol, target)))
            with _optimised(module, machine, context) as parsed:
                whole.link_in(parsed)
            del module
            gc.collect(0)  # as Python objects, all of a model's instructions would take over 100 MB
        yield whole, scratch_bytes


def _emit(kernel: Kernel, code: Emitter) -> int:
    """Gives its scratch bytes. A kernel returns 0 unless an index was out of range."""
    addresses = [code.pointer(code.words + at, layout.dtype) for at, layout in enumerate(kernel.operands)]
    kernel.emit(code, addresses, code.number)
    code.finish()
    return sum(code.scratch_sizes)


def compile_kernels(symbols: dict[Kernel, str], target: Target) -> tuple[bytes, int]:
    """Object code, and the scratch bytes that a thread needs."""
    with _kernel_module(symbols, target) as (module, scratch_bytes):
        return bytes(_target_machine(target).emit_object(module)), scratch_bytes


def kernel_listing(symbols: dict[Kernel, str], target: Target, as_assembly: bool) -> str:
    """LLVM IR, or assembly."""
    with _kernel_module(symbols, target) as (module, _):
        return str(_target_machine(target).emit_assembly(module) if as_assembly else module)
