"""Runs nodes by their NumPy meaning."""

from collections import ChainMap
from collections.abc import MutableMapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from compiler.ir.graph import Array, Node, reachable

_ASKED: WeakKeyDictionary[Node, Array] = WeakKeyDictionary()


def evaluate(nodes: Sequence[Node], values: MutableMapping[Node, Array]) -> list[Array]:
    """`values` holds what is already known, and gains all that is computed."""
    with np.errstate(all="ignore"):  # an overflow gives what it does in a kernel, and as silently
        for node in reachable(nodes, known=values.__contains__):
            values[node] = node.op.evaluate(*(values[source] for source in node.inputs))
    return [values[node] for node in nodes]


def known_value(node: Node) -> Array:
    """Of a node that `is_known`. It is remembered, because one layer's shape is often worked out from the last's."""
    _ASKED[node] = evaluate([node], ChainMap({}, _ASKED))[0]
    return _ASKED[node]
