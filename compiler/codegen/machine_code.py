"""LLVM modules to object code."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import Kernel
from compiler.progress import PROGRESS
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
def _optimised(text: str, machine: Any, context: Any) -> Iterator[Any]:
    """Loops arrive tiled, vectorised and unrolled. LLVM only tidies up, and must not reshape them."""
    # A context frees the modules that are still in it, so the order cannot be left to the garbage collector.
    with llvm.parse_assembly(text, context) as parsed:
        parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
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
    with llvm.create_context() as context, _optimised(str(module), machine, context) as parsed:
        return bytes(machine.emit_object(parsed))


@contextmanager
def _kernel_module(symbols: dict[Kernel, str], target: Target) -> Iterator[tuple[Any, int]]:
    """Optimised. Also gives the scratch bytes that a thread needs."""
    machine, modules, scratch_bytes = _target_machine(target), [], 0
    with llvm.create_context() as context, ExitStack() as opened:
        for number, (kernel, symbol) in enumerate(symbols.items(), start=1):
            PROGRESS.debug("writing kernel %d of %d", number, len(symbols))
            text, needed = _kernel_text(kernel, symbol, target)
            modules.append(opened.enter_context(_optimised(text, machine, context)))
            scratch_bytes = max(scratch_bytes, needed)
            gc.collect(0)  # as Python objects, all of a model's instructions would take over 100 MB
        yield _linked(modules or [opened.enter_context(_optimised("", machine, context))]), scratch_bytes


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
        return bytes(_target_machine(target).emit_object(module)), scratch_bytes


def kernel_listing(symbols: dict[Kernel, str], target: Target, as_assembly: bool) -> str:
    """LLVM IR, or assembly."""
    with _kernel_module(symbols, target) as (module, _):
        return str(_target_machine(target).emit_assembly(module) if as_assembly else module)
