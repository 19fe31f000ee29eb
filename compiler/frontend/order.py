"""The nodes that some outputs need, in an order that can be run."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

import onnx

from compiler.errors import ModelError


def live_nodes(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """Dead code goes here, so that an op which no output needs is never refused."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, position) != position:
                raise ModelError(f"two nodes produce {name!r}")
    needs: dict[int, list[int]] = {}
    pending = [producers[name] for name in outputs if name in producers]
    while pending:
        position = pending.pop()
        if position not in needs:
            needs[position] = [producers[name] for name in _names_read(nodes[position]) if name in producers]
            pending += needs[position]
    try:
        return [nodes[position] for position in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        raise ModelError(f"the graph has a cycle through {nodes[error.args[1][0]].output[0]!r}") from None


def _names_read(node: onnx.NodeProto) -> Iterator[str]:
    """A branch also reads values from around it."""
    yield from node.input
    for graph in (attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH):
        own = {name for inner in graph.node for name in inner.output} | {tensor.name for tensor in graph.initializer}
        read = [*(name for inner in graph.node for name in _names_read(inner)), *(value.name for value in graph.output)]
        yield from (name for name in read if name not in own)


def op_types(model: onnx.ModelProto) -> set[str]:
    """Of all its nodes, in functions and branches too."""
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for node in nodes:
        nodes += (inner for attribute in node.attribute for inner in attribute.g.node)
    return {node.op_type for node in nodes}
