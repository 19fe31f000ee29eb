"""Layout: f(view(x), y) = view(f(x, inverse_view(y))).

Each conv and pool arrives between two transposes. Moving views down until they meet and cancel leaves whole networks
channels-last, and brings elementwise ops next to the kernel that can absorb them.
"""

from dataclasses import replace

from compiler.ir import build
from compiler.ir.contractions import Conv, MatMul, Pool
from compiler.ir.graph import FEW_CHANNELS, Graph, Node
from compiler.ir.ops import Assemble, Gather, Pointwise
from compiler.ir.views import Reshape, Slice, Transpose, broadcast_shape
from compiler.passes.rewrite import PassLog, Uses, rewrite
from compiler.passes.simplify_views import simplify_views


def sink_views(graph: Graph, log: PassLog) -> Graph:
    return rewrite(graph, log, _Sinker().rule)


class _Sinker:
    def __init__(self) -> None:
        self._settled: set[Node] = set()  # in the layout that the kernel which made them prefers
        self._disguised: set[Node] = set()  # views of those

    def rule(self, node: Node, uses: Uses) -> Node | None:
        if isinstance(node.op, Conv | Pool | MatMul) or (isinstance(node.op, Gather) and not node.inputs[0].is_known):
            self._settled.add(node)
        elif isinstance(node.op, Reshape | Transpose):
            if node.inputs[0] in self._settled or node.inputs[0] in self._disguised:
                self._disguised.add(node)
            return simplify_views(node, uses)
        elif isinstance(node.op, Pointwise | Assemble | Slice):
            return self._sink(node)
        return None

    def _sink(self, node: Node) -> Node | None:
        # Constants can be laid out in any way for free.
        sources = [source for source in node.inputs if not source.is_known]
        if isinstance(node.op, Pointwise):
            domain = broadcast_shape(*(source.shape for source in node.inputs))
            sources = [source for source in sources if source.shape == domain]
        if not self._settled.isdisjoint(sources):
            self._settled.add(node)
            return None
        # Only ever following the first such input is what stops two inputs from pulling a node back and forth.
        view = next((source for source in sources if source in self._disguised), None)
        if view and isinstance(view.op, Reshape):
            return _below_reshape(node, view)
        if view is None and len({source.op for source in sources}) == 1:
            view = sources[0] if not isinstance(node.op, Assemble) or node.shape[-1] < FEW_CHANNELS else None
        return _below_transpose(node, view.op) if view and isinstance(view.op, Transpose) else None


def _below_transpose(node: Node, transpose: Transpose) -> Node:
    undo = transpose.inverse
    op = node.op
    if isinstance(op, Pointwise):
        op = replace(op, axes=tuple(sorted(transpose.order[axis] for axis in op.axes)))
    elif isinstance(op, Assemble):
        shape, *corners = (tuple(values[axis] for axis in undo) for values in (op.shape, *op.corners))
        op = Assemble(shape, tuple(corners))
    elif isinstance(op, Slice):
        op = Slice(tuple(op.ranges[axis] for axis in undo))
    return build.transpose(
        build.apply(op, *(build.folded(build.transpose(source, undo)) for source in node.inputs)), transpose.order
    )


def _below_reshape(node: Node, view: Node) -> Node | None:
    if not isinstance(node.op, Pointwise) or node.op.axes:
        return None
    operands = [build.reshape_operand(source, node.shape, view.inputs[0].shape) for source in node.inputs]
    inputs = [build.folded(operand) for operand in operands if operand]
    return build.reshape(build.apply(node.op, *inputs), node.shape) if len(inputs) == len(operands) else None
