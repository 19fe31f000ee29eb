"""Common subexpressions: the same op on the same inputs is computed once."""

from collections.abc import Hashable

from compiler.ir.build import constant_value
from compiler.ir.graph import Graph, Node, joined_origins
from compiler.ir.layout import without_repeats
from compiler.passes.log import PassLog

_LARGEST_COMPARED_CONSTANT = 1024  # elements; exporters repeat scalars and shapes, not weights


def merge_duplicates(graph: Graph, log: PassLog) -> Graph:
    first: dict[Hashable, Node] = {}

    def merge(node: Node, current: dict[Node, Node]) -> Node:
        updated = node.with_inputs(current[source] for source in node.inputs)
        kept = first.setdefault(_identity(updated), updated)
        if kept is not updated and node.inputs:
            kept.origins = joined_origins([kept, node])
            log.fired += 1
        return kept

    return graph.rebuild(merge)


def _identity(node: Node) -> Hashable:
    array = constant_value(node)
    if array is not None and (distinct := without_repeats(array)).size <= _LARGEST_COMPARED_CONSTANT:
        return node.type, distinct.shape, distinct.tobytes()
    return node.op, node.inputs
