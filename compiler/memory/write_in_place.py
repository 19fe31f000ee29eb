"""Gives every node a view of a buffer. A piece of a concat, pad or copy is computed straight into the whole."""

from collections import defaultdict

from compiler.ir.fused import PointwiseAssemble, as_pointwise_assemble
from compiler.ir.graph import Graph, Node, Shape
from compiler.ir.layout import Layout
from compiler.ir.ops import Assemble
from compiler.ir.views import Reshape, Transpose, View
from compiler.kernels.buffers import BufferView, default_view
from compiler.kernels.lower import can_read
from compiler.target import Target


def assign_buffers(graph: Graph, target: Target, is_enabled: bool) -> tuple[dict[Node, BufferView], int]:
    """Also gives how many are written in place. With the pass off, every node has a buffer of its own."""
    views: dict[Node, BufferView] = {}
    readers, in_place = _Readers(graph, target), 0
    for node in reversed([*graph.inputs, *graph.nodes]):
        pieces = _copied_pieces(node) if is_enabled else []
        if node not in views and not isinstance(node.op, View):
            views[node] = _already_assembled(readers, node, pieces, views) or default_view(node, views)
        for piece, corner in pieces:
            producer, layout = _behind_views(piece, views[node].layout.box(corner, piece.shape))
            is_free = producer.inputs and producer not in views and not isinstance(producer.op, View)
            if is_free and layout.has_dense_rows and readers.accept(producer, layout):
                views[producer] = BufferView(views[node].buffer, layout)
                in_place += 1
    for node in graph.nodes:
        if isinstance(node.op, View):
            views[node] = default_view(node, views)
    return views, in_place


class _Readers:
    def __init__(self, graph: Graph, target: Target) -> None:
        self._outputs, self._target = set(graph.outputs), target
        self._reads: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
        for reader in graph.nodes:
            for position, source in enumerate(reader.inputs):
                self._reads[source].append((reader, position))

    def accept(self, producer: Node, layout: Layout) -> bool:
        """Whether all that read the producer, also through views, can take this layout."""
        pending: list[tuple[Node, Layout | None]] = [(producer, layout)]
        while pending:
            node, seen = pending.pop()
            if seen is None or (node in self._outputs and not seen.is_dense):
                return False
            for reader, position in self._reads[node]:
                if isinstance(reader.op, View):
                    pending.append((reader, reader.op.look(seen)))
                elif not can_read(reader, position, seen, self._target):
                    return False
        return True


def _copied_pieces(node: Node) -> list[tuple[Node, Shape]]:
    if not isinstance(node.op, Assemble | PointwiseAssemble):
        return []
    op = as_pointwise_assemble(node.op, node.type)
    runs = zip(op.split(node.inputs), op.assemble.corners, strict=True)
    return [(run[0], corner) for (program, run), corner in runs if program.is_identity]


def _already_assembled(
    readers: _Readers, node: Node, pieces: list[tuple[Node, Shape]], views: dict[Node, BufferView]
) -> BufferView | None:
    """A concat of some neighbouring pieces of a later one, as in a DenseNet, is a view of that one."""
    if not isinstance(node.op, Assemble) or not pieces or any(piece not in views for piece, _ in pieces):
        return None
    first = views[min(pieces, key=lambda piece: piece[1])[0]]
    whole = first.layout.broadcast(node.shape)
    lined_up = all(views[piece] == first.seen_as(whole.box(corner, piece.shape)) for piece, corner in pieces)
    return first.seen_as(whole) if lined_up and readers.accept(node, whole) else None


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
