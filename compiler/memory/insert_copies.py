"""x = copy(x), wherever the reader of a view cannot take its strides."""

from compiler.ir import build
from compiler.ir.graph import Graph, Node
from compiler.kernels.buffers import BufferView, default_view
from compiler.kernels.lower import can_read
from compiler.passes.rewrite import PassLog
from compiler.target import Target


def insert_copies(graph: Graph, log: PassLog, target: Target) -> Graph:
    views: dict[Node, BufferView] = {}
    copies: dict[Node, Node] = {}

    def copied(source: Node) -> Node:
        if source not in copies:
            copy = copies[source] = build.copy(source)
            copy.origins, views[copy] = source.origins, default_view(copy, views)
            log.fired += 1
        return copies[source]

    def with_copies(node: Node, current: dict[Node, Node]) -> Node:
        updated = node.with_inputs(
            source if can_read(node, at, views[source].layout, target) else copied(source)
            for at, source in enumerate(current[source] for source in node.inputs)
        )
        views[updated] = default_view(updated, views)
        return updated

    graph = graph.rebuild(with_copies)
    return graph.with_outputs(node if views[node].layout.is_dense else copied(node) for node in graph.outputs)
