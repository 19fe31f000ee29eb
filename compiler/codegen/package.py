"""Turns a plan into an artifact: machine code, filled memory and a manifest."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from compiler.codegen.machine_code import compile_kernels
from compiler.codegen.plan import Plan
from compiler.ir.graph import Array, Node
from compiler.kernels.kernel import Launch
from compiler.kernels.storage import Buffer, Place
from compiler.runtime.artifact import Artifact, Manifest, Port, Step
from compiler.runtime.memory import allocate, trim_heap
from compiler.target import Target

_RELEASE_EVERY = 8 << 20  # bytes
_SMALLEST_UNCOPIED = 256 << 10  # bytes; below this, a copy is quicker than pointing the kernels elsewhere


@dataclass(frozen=True)
class Labels:
    """What a manifest says that a plan does not know."""

    input_names: list[str]
    output_names: list[str]
    fixed_inputs: dict[str, str]
    pass_counts: dict[str, int]


def package(plan: Plan, target: Target, threads: int, labels: Labels, release_pages: Callable[[], None]) -> Artifact:
    """Empties the plan's constants as it goes, so that the weights are never held twice."""
    memory = allocate(plan.memory_bytes)
    steps = [_step(plan, node, launch) for node, launch in plan.launches.items()]
    inputs, outputs = _ports(plan, labels.input_names, plan.inputs), _ports(plan, labels.output_names, plan.outputs)
    released = 0
    for buffer, offset in plan.offsets.items():
        if buffer.contents is not None:
            write_constant(buffer, memory, offset)
            buffer.contents = None
            if offset + buffer.nbytes >= released + _RELEASE_EVERY:
                released = offset + buffer.nbytes
                release_pages()
                trim_heap()
    release_pages()
    code, scratch_bytes = compile_kernels(plan.symbols, target)
    manifest = Manifest(
        target=target.name,
        features=target.features,
        threads=threads,
        constant_bytes=plan.constant_bytes,
        memory_bytes=plan.memory_bytes,
        scratch_bytes=scratch_bytes,
        inputs=inputs,
        outputs=outputs,
        steps=steps,
        pass_counts=labels.pass_counts | plan.pass_counts,
        fixed_inputs=labels.fixed_inputs,
    )
    return Artifact(manifest, code, memory)


def write_constant(buffer: Buffer, memory: Array, offset: int) -> None:
    if (contents := buffer.contents) is not None:
        np.ndarray(contents.shape, contents.dtype, memory, offset)[...] = contents


def _ports(plan: Plan, names: list[str], places: list[Place]) -> list[Port]:
    return [
        Port(
            name=name,
            dtype=place.layout.dtype.name,
            shape=place.layout.shape,
            offset=plan.address(place),
            uses=_uses(plan, place),
        )
        for name, place in zip(names, places, strict=True)
    ]


def _uses(plan: Plan, port: Place) -> tuple[int, ...] | None:
    """None unless the port is large and is the whole of a buffer that no other port shares."""
    buffer, layout = port.buffer, port.layout
    is_whole = buffer.contents is None and layout.size * layout.dtype.itemsize == buffer.nbytes >= _SMALLEST_UNCOPIED
    if not is_whole or sum(other.buffer is buffer for other in (*plan.inputs, *plan.outputs)) > 1:
        return None
    operands = (place for launch in plan.launches.values() for place in launch.places)
    return tuple(position for position, place in enumerate(operands) if place.buffer is buffer)


def _step(plan: Plan, node: Node, launch: Launch) -> Step:
    return Step(
        symbol=plan.symbols[launch.kernel],
        tasks=launch.kernel.tasks,
        operands=[plan.address(place) for place in launch.places],
        kind=launch.kernel.kind,
        nodes=node.origins,
        result=str(node.type),
        flops=launch.kernel.flops,
        bytes=_distinct_bytes(launch.places),
        weight_bytes=_distinct_bytes(place for place in launch.places if place.buffer.contents is not None),
        operand_dtype=launch.places[0].layout.dtype.name,
    )


def _distinct_bytes(places: Iterable[Place]) -> int:
    return sum(
        min(
            math.prod(extent for extent, stride in place.layout.axes if stride) * place.layout.dtype.itemsize,
            place.buffer.nbytes,
        )
        for place in places
    )
