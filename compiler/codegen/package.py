"""Turns a plan into an artifact: machine code, filled memory and a manifest."""

import numpy as np

from compiler.codegen.machine_code import kernel_module, object_code
from compiler.codegen.plan import Plan
from compiler.ir.graph import Node
from compiler.kernels.kernel import Launch
from compiler.kernels.storage import Place
from compiler.runtime.artifact import Artifact, Manifest, Port, Step
from compiler.runtime.memory import allocate
from compiler.target import Target


def package(
    plan: Plan,
    target: Target,
    threads: int,
    *,
    input_names: list[str],
    output_names: list[str],
    fixed_inputs: dict[str, str],
    pass_counts: dict[str, int],
) -> Artifact:
    memory = allocate(plan.memory_bytes)
    for buffer, offset in plan.offsets.items():
        if (contents := buffer.contents) is not None:
            np.ndarray(contents.shape, contents.dtype, memory, offset)[...] = contents
    module, scratch_bytes = kernel_module(plan.symbols, target)
    manifest = Manifest(
        target=target.name,
        features=target.features,
        threads=threads,
        constant_bytes=plan.constant_bytes,
        memory_bytes=plan.memory_bytes,
        scratch_bytes=scratch_bytes,
        inputs=_ports(plan, input_names, plan.inputs),
        outputs=_ports(plan, output_names, plan.outputs),
        steps=[_step(plan, node, launch) for node, launch in plan.launches.items()],
        pass_counts=pass_counts | plan.pass_counts,
        fixed_inputs=fixed_inputs,
    )
    return Artifact(manifest, object_code(module, target), memory)


def _ports(plan: Plan, names: list[str], places: list[Place]) -> list[Port]:
    return [
        Port(name=name, dtype=place.layout.dtype.name, shape=place.layout.shape, offset=plan.address(place))
        for name, place in zip(names, places, strict=True)
    ]


def _step(plan: Plan, node: Node, launch: Launch) -> Step:
    return Step(
        symbol=plan.symbols[launch.kernel],
        tasks=launch.kernel.tasks,
        operands=[plan.address(place) for place in launch.places],
        kind=launch.kernel.kind,
        nodes=node.origins,
        result=str(node.type),
        flops=launch.kernel.flops,
        bytes=sum(map(_distinct_bytes, launch.places)),
    )


def _distinct_bytes(place: Place) -> int:
    layout = place.layout
    return min(
        layout.with_axes([axis for axis in layout.axes if axis[1]]).size * layout.dtype.itemsize, place.buffer.nbytes
    )
