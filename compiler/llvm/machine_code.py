"""LLVM modules to object code."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm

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


@contextmanager
def optimised(text: str, machine: Any, context: Any) -> Iterator[Any]:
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
    machine = target_machine(target)
    with llvm.create_context() as context, optimised(str(module), machine, context) as parsed:
        return bytes(machine.emit_object(parsed))
