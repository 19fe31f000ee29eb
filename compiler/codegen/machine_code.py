"""LLVM modules to object code."""

import gc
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


def target_machine(target: Target) -> Any:
    initialise_llvm()
    features = ",".join(f"+{feature}" for feature in target.features)
    return llvm.Target.from_default_triple().create_target_machine(
        target.llvm_cpu, features, opt=2, reloc="pic", codemodel="small"
    )


def _optimise(module: Any, machine: Any, context: Any) -> Any:
    """Loops arrive tiled, vectorised and unrolled. LLVM only tidies up, and must not reshape them."""
    module.triple = machine.triple
    parsed = llvm.parse_assembly(str(module), context)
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
    return parsed


def object_code(module: Any, target: Target) -> bytes:
    machine = target_machine(target)
    return bytes(machine.emit_object(_optimise(module, machine, llvm.create_context())))


def kernel_module(symbols: dict[Kernel, str], target: Target) -> tuple[Any, int]:
    """Optimised. Also gives the scratch bytes that a thread needs."""
    machine, context, scratch_bytes = target_machine(target), llvm.create_context(), 0
    whole = _optimise(ir.Module(), machine, context)
    for kernel, symbol in symbols.items():
        module = ir.Module()
        scratch_bytes = max(scratch_bytes, _emit(kernel, Emitter(module, symbol, target)))
        whole.link_in(_optimise(module, machine, context))
        del module
        gc.collect(0)  # as Python objects, all of a model's instructions would take over 100 MB
    return whole, scratch_bytes


def _emit(kernel: Kernel, code: Emitter) -> int:
    """Gives its scratch bytes. A kernel returns 0 unless an index was out of range."""
    addresses = [code.pointer(code.words + at, layout.dtype) for at, layout in enumerate(kernel.operands)]
    kernel.emit(code, addresses, code.number)
    code.finish()
    return sum(code.scratch_sizes)


def compile_kernels(symbols: dict[Kernel, str], target: Target) -> tuple[bytes, int]:
    """Object code, and the scratch bytes that a thread needs."""
    module, scratch_bytes = kernel_module(symbols, target)
    return bytes(target_machine(target).emit_object(module)), scratch_bytes
