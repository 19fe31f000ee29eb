"""Checks that a pass left the graph whole."""

from compiler.ir.graph import Graph, ShapeError, require
from compiler.ir.ops import Input


def verify(graph: Graph, original: Graph) -> None:
    """Every node has the type that its op infers, and the graph takes and gives what `original` does."""
    require(graph.inputs == original.inputs, "the inputs changed")
    require([node.type for node in graph.outputs] == [node.type for node in original.outputs], "the outputs changed")
    inputs = set(graph.inputs)
    for node in graph.nodes:
        require(not isinstance(node.op, Input) or node in inputs, "the graph reads an input that it does not declare")
        inferred = node.op.infer(*(source.type for source in node.inputs))
        if inferred != node.type:
            raise ShapeError(f"{node} should be {inferred}")
