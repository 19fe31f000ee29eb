"""Turns a node, and the places of its operands, into a kernel."""

from collections.abc import Sequence

from compiler.ir.build import constant_value
from compiler.ir.contractions import Conv, MatMul, Pool
from compiler.ir.fused import Attention, Fused, PointwiseAssemble, as_pointwise_assemble
from compiler.ir.graph import UINT8, Node, Op
from compiler.ir.layout import Layout
from compiler.ir.ops import Assemble, Gather, Pointwise, Scatter
from compiler.ir.program import Program
from compiler.ir.views import View, broadcast_shape
from compiler.kernels.gather import Lookup, Update
from compiler.kernels.kernel import Kernel, Launch, layouts_of
from compiler.kernels.pieces import Pieces
from compiler.kernels.pointwise import PointwiseLoop
from compiler.kernels.select_contraction import ContractionSelector
from compiler.kernels.stencil import Stencil
from compiler.kernels.storage import Place
from compiler.kernels.transpose import BlockTranspose


def _anchor(op: Op) -> Op:
    return op.anchor if isinstance(op, Fused) else op


def _is_depthwise(node: Node) -> bool:
    op = _anchor(node.op)
    return isinstance(op, Conv) and 1 < op.groups == node.shape[-1] == node.inputs[0].shape[-1]


def can_read(node: Node, position: int, layout: Layout) -> bool:
    """Kernels take any strides, but an operand whose vectors are loaded many times is worth a copy."""
    op = _anchor(node.op)
    if isinstance(op, View):
        return op.look(layout) is not None
    if position == 0 and isinstance(op, Pool | Conv | MatMul):
        return layout.has_dense_rows or not (isinstance(op, Pool) or _is_depthwise(node) or layout.dtype == UINT8)
    if position == 1 and isinstance(op, Conv | MatMul) and constant_value(node.inputs[1]) is None:
        return layout.is_dense if isinstance(op, Conv) else layout.strides[-1] in (0, 1)
    return not (isinstance(op, Attention) and position in (1, 2)) or layout.strides[-1] in (0, 1)


def select_kernel(
    node: Node, inputs: Sequence[Place], result: Place, contractions: ContractionSelector
) -> Launch | None:
    """None if the node's value is already in its place."""
    op, arity, epilogue = node.op, len(inputs), Program.identity(node.dtype)
    if isinstance(op, Fused):
        arity, epilogue, op = op.arity, op.epilogue, op.anchor
    outer = [*(side.seen_as(side.layout.broadcast(node.shape)) for side in inputs[arity:]), result]
    match op:
        case Pointwise():
            return Launch(PointwiseLoop.over(layouts_of([*inputs, result]), op.program, op.axes), [*inputs, result])
        case Assemble() | PointwiseAssemble():
            return _assemble(as_pointwise_assemble(op, node.type), inputs, result)
        case Gather():
            return _gather(op, inputs[0], inputs[1], result)
        case Scatter():
            return Launch(Update(layouts_of([*inputs, result]), op.function), [*inputs, result])
        case Pool() | Conv() if isinstance(op, Pool) or _is_depthwise(node):
            return _stencil(op, inputs[:arity], outer, epilogue)
        case Conv():
            return contractions.conv(op, inputs[0], inputs[1], constant_value(node.inputs[1]), outer, epilogue)
        case MatMul():
            return contractions.matmul(inputs[0], inputs[1], constant_value(node.inputs[1]), outer, epilogue)
        case Attention():
            return contractions.attention(op, inputs, result)
    return None


def _stencil(op: Pool | Conv, inputs: Sequence[Place], outer: list[Place], epilogue: Program) -> Launch:
    image, *weights = inputs
    places = [image.seen_as(op.window.look(image.layout)), *weights, *outer]
    function = op.function if isinstance(op, Pool) else "add"
    return Launch(Stencil(layouts_of(places), function, bool(weights), epilogue), places)


def _assemble(op: PointwiseAssemble, inputs: Sequence[Place], result: Place) -> Launch | None:
    places: list[Place] = []
    kernels: list[Kernel] = []
    for (program, sources), corner in zip(op.split(inputs), op.assemble.corners, strict=True):
        shape = broadcast_shape(*(source.layout.shape for source in sources))
        operands = [*sources, result.seen_as(result.layout.box(corner, shape))]
        if not (program.is_identity and operands[0] == operands[1]):
            layouts = layouts_of(operands)
            transpose = BlockTranspose.over(*layouts) if program.is_identity else None
            kernels.append(transpose or PointwiseLoop.over(layouts, program))
            places += operands
    return Launch(Pieces(layouts_of(places), tuple(kernels)), places) if places else None


def _gather(op: Gather, table: Place, indices: Place, result: Place) -> Launch:
    def still(axes: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(extent, 0) for extent, _ in axes]

    before, ((entries, entry_stride), *after) = table.layout.axes[: op.axis], table.layout.axes[op.axis :]
    column = [] if result.layout.shape else [(1, 0)]
    places = [
        table.seen_as(table.layout.with_axes(before + still(indices.layout.axes) + after + column)),
        indices.seen_as(indices.layout.with_axes(still(before) + indices.layout.axes + still(after) + column)),
        result.seen_as(result.layout.with_axes(result.layout.axes + column)),
    ]
    return Launch(Lookup(layouts_of(places), entries, entry_stride), places)
