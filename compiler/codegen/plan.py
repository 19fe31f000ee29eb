"""Chooses a kernel for each node, lays memory out, and packs it all into an artifact."""

from collections.abc import Collection, Iterable

import numpy as np

from compiler.codegen.machine_code import kernel_module, object_code
from compiler.ir.graph import Graph, Node
from compiler.ir.layout import Layout
from compiler.kernels.kernel import Kernel
from compiler.kernels.select import Launch, Selector
from compiler.kernels.storage import Buffer, Place, aligned
from compiler.passes.reuse_memory import lay_out_arena
from compiler.passes.write_in_place import place_nodes
from compiler.runtime.artifact import Artifact, Manifest, Port, Step
from compiler.runtime.memory import allocate


def build_artifact(
    graph: Graph,
    names: tuple[list[str], list[str]],
    selector: Selector,
    enabled: Collection[str],
    counts: dict[str, int],
) -> Artifact:
    """`names` are those of the inputs and of the outputs."""
    places, in_place = place_nodes(graph, "write_in_place" in enabled)
    launches = {
        node: launch
        for node in graph.nodes
        if (launch := selector.select(node, [places[source] for source in node.inputs], places[node]))
    }
    inputs, outputs = ([places[node] for node in nodes] for nodes in (graph.inputs, graph.outputs))
    touched = [
        [place.buffer for place in step] for step in (inputs, *(launch.places for launch in launches.values()), outputs)
    ]
    # In the order of use, so that prefetching past the end of one layer's weights fetches the next layer's.
    offsets, constant_bytes = _in_a_row(buffer for step in touched for buffer in step if buffer.contents is not None)
    arena, reused = lay_out_arena(
        [[buffer for buffer in step if buffer not in offsets] for step in touched], "reuse_memory" in enabled
    )
    offsets |= {buffer: constant_bytes + offset for buffer, offset in arena.items()}
    memory_bytes = max((offset + buffer.nbytes for buffer, offset in offsets.items()), default=0)
    memory = allocate(memory_bytes)
    for buffer, offset in offsets.items():
        if (contents := buffer.contents) is not None:
            np.ndarray(contents.shape, contents.dtype, memory, offset)[...] = contents

    def address(place: Place) -> int:
        return offsets[place.buffer] + place.layout.offset * place.layout.dtype.itemsize

    def ports(port_names: list[str], port_places: list[Place]) -> list[Port]:
        return [
            Port(name=name, dtype=place.layout.dtype.name, shape=place.layout.shape, offset=address(place))
            for name, place in zip(port_names, port_places, strict=True)
        ]

    symbols: dict[Kernel, str] = {}
    steps = [
        _step(
            node,
            launch,
            symbols.setdefault(launch.kernel, f"{launch.kernel.kind}_{len(symbols)}"),
            map(address, launch.places),
        )
        for node, launch in launches.items()
    ]
    manifest = Manifest(
        target=selector.target.name,
        features=selector.target.features,
        threads=selector.threads,
        constant_bytes=constant_bytes,
        memory_bytes=memory_bytes,
        inputs=ports(names[0], inputs),
        outputs=ports(names[1], outputs),
        steps=steps,
        pass_counts=counts | {"write_in_place": in_place, "reuse_memory": reused},
    )
    return Artifact(manifest, object_code(kernel_module(symbols, selector.target), selector.target), memory)


def _in_a_row(buffers: Iterable[Buffer]) -> tuple[dict[Buffer, int], int]:
    offsets, end = {}, 0
    for buffer in dict.fromkeys(buffers):
        offsets[buffer], end = end, end + aligned(buffer.nbytes)
    return offsets, end


def _step(node: Node, launch: Launch, symbol: str, addresses: Iterable[int]) -> Step:
    return Step(
        symbol=symbol,
        tasks=launch.kernel.tasks,
        operands=list(addresses),
        kind=launch.kernel.kind,
        nodes=node.origins,
        result=str(node.type),
        flops=launch.kernel.flops,
        bytes=sum(min(_distinct_bytes(place.layout), place.buffer.nbytes) for place in launch.places),
    )


def _distinct_bytes(layout: Layout) -> int:
    return layout.with_axes([axis for axis in layout.axes if axis[1]]).size * layout.dtype.itemsize
