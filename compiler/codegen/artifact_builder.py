"""Turns a plan into an artifact: machine code, filled memory and a manifest."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from compiler.codegen.kernel_code import compile_kernels
from compiler.codegen.plan import Plan
from compiler.ir.graph import Node
from compiler.kernels.buffers import Buffer, BufferView
from compiler.kernels.kernel import Launch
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


class ArtifactBuilder:
    """Takes what it needs from a plan, so that the graph and the constants that were folded in it can be let go."""

    def __init__(self, plan: Plan, target: Target, threads: int, labels: Labels) -> None:
        require_memory(plan.memory_bytes, "the model")
        self._symbols, self._target = plan.symbols, target
        self._constants = [(buffer.contents, at) for buffer, at in plan.offsets.items() if buffer.contents is not None]
        uses = _uses_of_direct_ports(plan)
        self._manifest = Manifest(
            target=target.name,
            features=target.features,
            threads=threads,
            constant_bytes=plan.constant_bytes,
            memory_bytes=plan.memory_bytes,
            scratch_bytes=0,
            inputs=_ports(plan, labels.input_names, plan.inputs, uses),
            outputs=_ports(plan, labels.output_names, plan.outputs, uses),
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


def _ports(plan: Plan, names: list[str], views: list[BufferView], uses: dict[Buffer, list[int]]) -> list[Port]:
    return [
        Port(
            name=name,
            dtype=view.layout.dtype.name,
            shape=view.layout.shape,
            offset=plan.address(view),
            uses=tuple(uses[view.buffer]) if view.buffer in uses else None,
        )
        for name, view in zip(names, views, strict=True)
    ]


def _uses_of_direct_ports(plan: Plan) -> dict[Buffer, list[int]]:
    """Among all steps' operands, for each port that is large and is the whole of a buffer that no other port shares."""
    ports = [*plan.inputs, *plan.outputs]
    sharers = Counter(port.buffer for port in ports)
    uses: dict[Buffer, list[int]] = {
        port.buffer: []
        for port in ports
        if sharers[port.buffer] == 1
        and port.buffer.contents is None
        and port.layout.size * port.layout.dtype.itemsize == port.buffer.nbytes >= _SMALLEST_UNCOPIED
    }
    for position, view in enumerate(view for launch in plan.launches.values() for view in launch.views):
        if view.buffer in uses:
            uses[view.buffer].append(position)
    return uses


def _step(plan: Plan, node: Node, launch: Launch) -> Step:
    return Step(
        symbol=plan.symbols[launch.kernel],
        tasks=launch.kernel.tasks,
        operands=[plan.address(view) for view in launch.views],
        kind=launch.kernel.kind,
        nodes=node.origins,
        result=str(node.type),
        flops=launch.kernel.flops,
        bytes=_distinct_bytes(launch.views),
        weight_bytes=_distinct_bytes(view for view in launch.views if view.buffer.contents is not None),
        operand_dtype=launch.kernel.product_dtype.name,
    )


def _distinct_bytes(views: Iterable[BufferView]) -> int:
    return sum(
        min(
            math.prod(extent for extent, stride in view.layout.axes if stride) * view.layout.dtype.itemsize,
            view.buffer.nbytes,
        )
        for view in views
    )
