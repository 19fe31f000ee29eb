"""Runs nodes by their NumPy meaning."""

from collections.abc import Sequence

from compiler.ir.graph import Array, Node, reachable


def evaluate(nodes: Sequence[Node], values: dict[Node, Array]) -> list[Array]:
    """`values` holds what is already known, and gains all that is computed."""
    for node in reachable(nodes, known=values.__contains__):
        values[node] = node.op.evaluate(*(values[source] for source in node.inputs))
    return [values[node] for node in nodes]
