"""Turns a plan into an artifact: machine code, filled memory and a manifest."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from compiler.codegen.machine_code import compile_kernels
from compiler.codegen.plan import Plan
from compiler.ir.graph import BFLOAT16, DType, Node
from compiler.kernels.contraction import Contraction
from compiler.kernels.kernel import Kernel, Launch
from compiler.kernels.products import BrainProducts
from compiler.kernels.storage import Place
from compiler.kernels.winograd import WinogradConv
from compiler.limits import require_memory
from compiler.runtime.artifact import Artifact, Manifest, Port, Step
from compiler.runtime.memory import allocate, trim_heap
from compiler.target import Target

_SLAB_BYTES = 8 << 20  # copied between two releases of memory
_SMALLEST_UNCOPIED = 256 << 10  # bytes; below this, a copy is quicker than pointing the kernels elsewhere


@dataclass(frozen=True)
class Labels:
    """What a manifest says that a plan does not know."""

    input_names: list[str]
    output_names: list[str]
    fixed_inputs: dict[str, str]
    pass_counts: dict[str, int]


class Packer:
    """Takes what it needs from a plan, so that the graph and the constants that were folded in it can be let go."""

    def __init__(self, plan: Plan, target: Target, threads: int, labels: Labels) -> None:
        require_memory(plan.memory_bytes, "the model")
        self._symbols, self._target = plan.symbols, target
        self._constants = [(buffer.contents, at) for buffer, at in plan.offsets.items() if buffer.contents is not None]
        self._manifest = Manifest(
            target=target.name,
            features=target.features,
            threads=threads,
            constant_bytes=plan.constant_bytes,
            memory_bytes=plan.memory_bytes,
            scratch_bytes=0,
            inputs=_ports(plan, labels.input_names, plan.inputs),
            outputs=_ports(plan, labels.output_names, plan.outputs),
            steps=[_step(plan, node, launch) for node, launch in plan.launches.items()],
            pass_counts=labels.pass_counts | plan.pass_counts,
            fixed_inputs=labels.fixed_inputs,
        )

    def finish(self, release_pages: Callable[[], None]) -> Artifact:
        """Each constant is freed once it is copied, so the weights are never held twice."""
        trim_heap()
        code, scratch_bytes = compile_kernels(self._symbols, self._target)
        memory, unreleased = allocate(self._manifest.memory_bytes), _SLAB_BYTES
        while self._constants:
            contents, offset = self._constants.pop()
            source, copy = np.atleast_1d(contents, np.ndarray(contents.shape, contents.dtype, memory, offset))
            rows = max(len(source) * _SLAB_BYTES // max(source.nbytes, 1), 1)
            for start in range(0, len(source), rows):
                if unreleased >= _SLAB_BYTES:
                    release_pages()
                    trim_heap()
                    unreleased = 0
                copy[start : start + rows] = source[start : start + rows]
                unreleased += source[start : start + rows].nbytes
        release_pages()
        return Artifact(self._manifest.model_copy(update={"scratch_bytes": scratch_bytes}), code, memory)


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
        operand_dtype=_operand_dtype(launch.kernel).name,
    )


def _operand_dtype(kernel: Kernel) -> DType:
    inner = kernel.products if isinstance(kernel, WinogradConv) else kernel
    is_rounded = isinstance(inner, Contraction) and isinstance(inner.products, BrainProducts)
    return BFLOAT16 if is_rounded else kernel.operands[0].dtype


def _distinct_bytes(places: Iterable[Place]) -> int:
    return sum(
        min(
            math.prod(extent for extent, stride in place.layout.axes if stride) * place.layout.dtype.itemsize,
            place.buffer.nbytes,
        )
        for place in places
    )
