"""Gives every node its place in memory. A piece of a concat, pad or copy is computed straight into the whole."""

from compiler.ir.fused import PointwiseAssemble, as_pointwise_assemble
from compiler.ir.graph import Graph, Node, Shape
from compiler.ir.layout import Layout
from compiler.ir.ops import Assemble
from compiler.ir.views import Reshape, Transpose, View
from compiler.kernels.select import can_read
from compiler.kernels.storage import Place, own_storage
from compiler.passes.log import PassLog


def place_nodes(graph: Graph, log: PassLog | None) -> dict[Node, Place]:
    """Without a log the pass is off, and every node has a buffer of its own."""
    places: dict[Node, Place] = {}
    for node in reversed([*graph.inputs, *graph.nodes]):
        pieces = _copied_pieces(node) if log else []
        if node not in places and not isinstance(node.op, View):
            places[node] = _already_assembled(graph, node, pieces, places) or own_storage(node)
        for piece, corner in pieces:
            producer, layout = _behind_views(piece, places[node].layout.box(corner, piece.shape))
            is_free = producer.inputs and producer not in places and not isinstance(producer.op, View)
            if log and is_free and layout.has_dense_rows and _suits_readers(graph, producer, layout):
                places[producer] = Place(places[node].buffer, layout)
                log.fired += 1
    for node in graph.nodes:
        if isinstance(node.op, View):
            source = places[node.inputs[0]]
            places[node] = source.seen_as(node.op.look(source.layout))
    return places


def _copied_pieces(node: Node) -> list[tuple[Node, Shape]]:
    if not isinstance(node.op, Assemble | PointwiseAssemble):
        return []
    op = as_pointwise_assemble(node.op, node.type)
    runs = zip(op.split(node.inputs), op.assemble.corners, strict=True)
    return [(run[0], corner) for (program, run), corner in runs if program.is_identity]


def _already_assembled(
    graph: Graph, node: Node, pieces: list[tuple[Node, Shape]], places: dict[Node, Place]
) -> Place | None:
    """A concat of some neighbouring pieces of a later one, as in a DenseNet, is a view of that one."""
    if not isinstance(node.op, Assemble) or not pieces or any(piece not in places for piece, _ in pieces):
        return None
    first = places[min(pieces, key=lambda piece: piece[1])[0]]
    whole = first.layout.broadcast(node.shape)
    lined_up = all(places[piece] == first.seen_as(whole.box(corner, piece.shape)) for piece, corner in pieces)
    return first.seen_as(whole) if lined_up and _suits_readers(graph, node, whole) else None


def _suits_readers(graph: Graph, node: Node, layout: Layout | None) -> bool:
    is_output = graph.uses[node] > len(graph.readers[node])
    if layout is None or (is_output and not layout.is_dense):
        return False
    return all(
        all(can_read(reader, at, layout) for at, source in enumerate(reader.inputs) if source is node)
        and (not isinstance(reader.op, View) or _suits_readers(graph, reader, reader.op.look(layout)))
        for reader in graph.readers[node]
    )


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
