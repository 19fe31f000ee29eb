"""Common subexpressions: the same op on the same inputs is computed once."""

from collections import defaultdict
from collections.abc import Hashable

from compiler.ir.build import constant_value
from compiler.ir.graph import Graph, Node, joined_origins
from compiler.ir.layout import without_repeats
from compiler.passes.rewrite import PassLog

_LARGEST_COMPARED_CONSTANT = 1024  # elements; exporters repeat scalars and shapes, not weights


def merge_duplicates(graph: Graph, log: PassLog) -> Graph:
    alike: dict[Hashable, list[Node]] = defaultdict(list)

    def merge(node: Node, current: dict[Node, Node]) -> Node:
        updated = node.with_inputs(current[source] for source in node.inputs)
        group = alike[_identity(updated)]
        group.append(updated)
        return group[0]

    merged = graph.rebuild(merge)
    for kept, *others in alike.values():
        if others and kept.inputs:
            kept.origins = joined_origins([kept, *others])
            log.fired += len(others)
    return merged


def _identity(node: Node) -> Hashable:
    array = constant_value(node)
    if array is not None and (distinct := without_repeats(array)).size <= _LARGEST_COMPARED_CONSTANT:
        return node.type, distinct.shape, distinct.tobytes()
    return node.op, node.inputs
