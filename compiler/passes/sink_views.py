"""Layout: f(view(x), y) = view(f(x, inverse_view(y))).

Each conv and pool arrives between two transposes. Moving views down until they meet and cancel leaves whole networks
channels-last, and brings elementwise ops next to the kernel that can absorb them.
"""

from dataclasses import replace

from compiler.ir import build
from compiler.ir.graph import Graph, Node
from compiler.ir.layout import Layout
from compiler.ir.ops import Assemble, Constant, Conv, MatMul, Pointwise, Pool
from compiler.ir.views import Reshape, Slice, Transpose, broadcast_shape
from compiler.passes.rewrite import Uses, rewrite
from compiler.passes.simplify_views import simplify_views

# With fewer channels than this, an image is quicker to copy plane by plane than pixel by pixel.
_FEW_CHANNELS = 8


def sink_views(graph: Graph) -> tuple[Graph, int]:
    return rewrite(graph, _Sinker().rule)


class _Sinker:
    def __init__(self) -> None:
        self._settled: set[Node] = set()  # in the layout that a contraction or a pool gave them
        self._disguised: set[Node] = set()  # views of those

    def rule(self, node: Node, uses: Uses) -> Node | None:
        if isinstance(node.op, Conv | Pool | MatMul):
            self._settled.add(node)
        elif isinstance(node.op, Reshape | Transpose):
            if node.inputs[0] in self._settled or node.inputs[0] in self._disguised:
                self._disguised.add(node)
            return simplify_views(node, uses)
        elif isinstance(node.op, Pointwise | Assemble | Slice):
            return self._sink(node)
        return None

    def _sink(self, node: Node) -> Node | None:
        sources = [source for source in node.inputs if not isinstance(source.op, Constant)]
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
            view = sources[0] if not isinstance(node.op, Assemble) or node.shape[-1] < _FEW_CHANNELS else None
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
        build.apply(op, *(_view_of(source, Transpose(undo)) for source in node.inputs)), transpose.order
    )


def _below_reshape(node: Node, view: Node) -> Node | None:
    if not isinstance(node.op, Pointwise) or node.op.axes:
        return None
    inputs = []
    for source in node.inputs:
        spread = Layout.dense(source.type).broadcast(node.shape).reshape(view.inputs[0].shape)
        if spread is None:
            return None
        inputs.append(_view_of(source, Reshape(tuple(extent if stride else 1 for extent, stride in spread.axes))))
    return build.reshape(build.apply(node.op, *inputs), node.shape)


def _view_of(source: Node, view: Reshape | Transpose) -> Node:
    """Constants stay constants, so that `_sink` can still tell them from data."""
    if (array := build.constant_value(source)) is not None:
        return build.constant(view.evaluate(array))
    return build.reshape(source, view.shape) if isinstance(view, Reshape) else build.transpose(source, view.order)
