"""Gives every node its place in memory. A piece of a concat, pad or copy is computed straight into the whole."""

from compiler.ir.graph import Graph, Node
from compiler.ir.layout import Layout
from compiler.ir.ops import Assemble
from compiler.ir.views import Reshape, Transpose, View
from compiler.kernels.select import can_read
from compiler.kernels.storage import Place, own_storage


def place_nodes(graph: Graph, in_place: bool) -> tuple[dict[Node, Place], int]:
    """Also gives the number of pieces that need no copy."""
    places: dict[Node, Place] = {}
    moved = 0
    outputs = set(graph.outputs)

    def suits_readers(node: Node, layout: Layout | None) -> bool:
        if layout is None or (node in outputs and not layout.is_dense):
            return False
        return all(
            all(can_read(reader, at, layout) for at, source in enumerate(reader.inputs) if source is node)
            and (not isinstance(reader.op, View) or suits_readers(reader, reader.op.look(layout)))
            for reader in graph.readers[node]
        )

    for node in reversed([*graph.inputs, *graph.nodes]):
        if node not in places and not isinstance(node.op, View):
            places[node] = own_storage(node)
        if in_place and isinstance(node.op, Assemble):
            whole = places[node]
            for piece, corner in zip(node.inputs, node.op.corners, strict=True):
                producer, layout = _behind_views(piece, whole.layout.box(corner, piece.shape))
                is_free = producer.inputs and producer not in places and not isinstance(producer.op, View)
                if is_free and layout.has_dense_rows and suits_readers(producer, layout):
                    places[producer] = Place(whole.buffer, layout)
                    moved += 1
    for node in graph.nodes:
        if isinstance(node.op, View):
            source = places[node.inputs[0]]
            seen = node.op.look(source.layout)
            assert seen is not None, "insert_copies leaves no view that strides cannot express"
            places[node] = Place(source.buffer, seen)
    return places, moved


def _behind_views(node: Node, layout: Layout) -> tuple[Node, Layout]:
    """The node that computes this one's elements, and the layout that it needs for this one to have `layout`."""
    while True:
        if isinstance(node.op, Transpose):
            layout = layout.pick(node.op.inverse)
        elif isinstance(node.op, Reshape) and (undone := layout.reshape(node.inputs[0].shape)):
            layout = undone
        else:
            return node, layout
        node = node.inputs[0]
