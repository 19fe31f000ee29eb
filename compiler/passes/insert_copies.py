"""x = copy(x), wherever the reader of a view cannot take its strides."""

from compiler.ir import build
from compiler.ir.graph import Graph, Node
from compiler.ir.layout import Layout
from compiler.ir.views import View
from compiler.kernels.select import can_read
from compiler.kernels.storage import own_storage
from compiler.passes.log import PassLog


def insert_copies(graph: Graph, log: PassLog) -> Graph:
    layouts: dict[Node, Layout] = {}
    copies: dict[Node, Node] = {}

    def copied(source: Node) -> Node:
        if source not in copies:
            copy = copies[source] = build.copy(source)
            copy.origins, layouts[copy] = source.origins, Layout.dense(copy.type)
            log.fired += 1
        return copies[source]

    def with_copies(node: Node, current: dict[Node, Node]) -> Node:
        sources = [current[source] for source in node.inputs]
        sources = [
            source if can_read(node, at, layouts[source]) else copied(source) for at, source in enumerate(sources)
        ]
        updated = node.with_inputs(sources)
        seen = node.op.look(layouts[sources[0]]) if isinstance(node.op, View) else None
        layouts[updated] = seen or own_storage(updated).layout
        return updated

    graph = graph.rebuild(with_copies)
    return graph.with_outputs(node if layouts[node].is_dense else copied(node) for node in graph.outputs)
