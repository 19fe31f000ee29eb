"""Turns a node, and the places of its operands, into a kernel."""

import math
from collections.abc import Sequence
from functools import lru_cache

from compiler.ir.build import constant_value
from compiler.ir.contractions import Conv, MatMul, Pool
from compiler.ir.fused import Attention, Fused, PointwiseAssemble, as_pointwise_assemble
from compiler.ir.graph import UINT8, Node, Op
from compiler.ir.layout import Layout
from compiler.ir.ops import Assemble, Gather, Pointwise, Scatter
from compiler.ir.program import Program
from compiler.ir.views import View, broadcast_shape
from compiler.kernels.contractor import Contractor, Operands
from compiler.kernels.gather import Lookup, Update
from compiler.kernels.kernel import Kernel, Launch, ceil_div, layouts_of
from compiler.kernels.knobs import Decision, Knobs, Task, Tuning
from compiler.kernels.pieces import Pieces
from compiler.kernels.pointwise import PointwiseLoop
from compiler.kernels.select_attention import attention_launch
from compiler.kernels.select_contraction import conv_launch, matmul_launch
from compiler.kernels.stencil import Stencil, choose_stencil_tile
from compiler.kernels.storage import Place
from compiler.kernels.transpose import BlockTranspose
from compiler.target import Target

_WIDEST_STENCIL_GROUP = 12


def _anchor(op: Op) -> Op:
    return op.anchor if isinstance(op, Fused) else op


def _group_width(node: Node) -> int:
    """The channels that each result of a conv or a pool reads."""
    return node.inputs[1].shape[-2] if isinstance(_anchor(node.op), Conv) else 1


def _is_stencil(node: Node) -> bool:
    """A pool, or a conv whose groups are too narrow to fill a contraction's vectors."""
    op = _anchor(node.op)
    if not isinstance(op, Conv):
        return isinstance(op, Pool)
    return op.groups > 1 and node.shape[-1] == node.inputs[0].shape[-1] and _group_width(node) <= _WIDEST_STENCIL_GROUP


def can_read(node: Node, position: int, layout: Layout) -> bool:
    """Kernels take any strides, but an operand whose vectors are loaded many times is worth a copy."""
    op = _anchor(node.op)
    if isinstance(op, View):
        return op.look(layout) is not None
    if position == 0 and isinstance(op, Pool | Conv | MatMul):
        return layout.has_dense_rows or not (_is_stencil(node) or layout.dtype == UINT8)
    if position == 1 and isinstance(op, Conv | MatMul) and constant_value(node.inputs[1]) is None:
        return layout.is_dense if isinstance(op, Conv) else layout.strides[-1] in (0, 1)
    return not (isinstance(op, Attention) and position in (1, 2)) or layout.strides[-1] in (0, 1)


def select_kernel(
    node: Node, inputs: Sequence[Place], result: Place, contractor: Contractor, tuning: Tuning, sample_rows: int
) -> Launch | None:
    """None if the node's value is already in its place. `sample_rows` is as in `Operands`."""
    op, arity, epilogue, prologue = node.op, len(inputs), Program.identity(node.dtype), None
    if isinstance(op, Fused):
        arity, epilogue, prologue, op = op.arity, op.epilogue, op.prologue, op.anchor
    outer = [*(side.seen_as(side.layout.broadcast(node.shape)) for side in inputs[arity:]), result]
    match op:
        case Pointwise():
            return Launch(PointwiseLoop.over(layouts_of([*inputs, result]), op.program, op.axes), [*inputs, result])
        case Assemble() | PointwiseAssemble():
            return _assemble(
                as_pointwise_assemble(op, node.type), inputs, result, "vectorise_copies" in contractor.enabled
            )
        case Gather():
            return _gather(op, inputs[0], inputs[1], result)
        case Scatter():
            return Launch(Update(layouts_of([*inputs, result]), op.function), [*inputs, result])
        case Pool() | Conv() if _is_stencil(node) and (group_width := _group_width(node)) <= contractor.target.lanes:
            return _stencil(op, group_width, inputs[:arity], outer, epilogue, contractor.target, tuning)
        case Conv() | MatMul():
            weights, sides = constant_value(node.inputs[1]), inputs[2:arity]
            operands = Operands(inputs[0], inputs[1], weights, outer, epilogue, prologue, sides, sample_rows)
            if isinstance(op, Conv):
                return conv_launch(op, operands, contractor, tuning)
            return matmul_launch(operands, contractor, tuning)
        case Attention():
            return attention_launch(op, inputs, result, contractor, tuning)
    return None


def _stencil(
    op: Pool | Conv,
    group_width: int,
    inputs: Sequence[Place],
    outer: list[Place],
    epilogue: Program,
    target: Target,
    tuning: Tuning,
) -> Launch:
    (image, *weights), window = inputs, op.window
    places = [image.seen_as(window.look(image.layout)), *weights, *outer]
    *planes, height, width, channels = outer[-1].layout.shape
    function = op.function if isinstance(op, Pool) else "add"
    form = f"{function} of {image.layout.dtype}, {window}, groups of {group_width}"
    task = Task("stencil", form, (math.prod(planes), height, width, channels))
    knobs = Knobs(tuning(task))
    # Wider groups are bound by their arithmetic, and strided pools by memory.
    is_shared = len(window.size) > 1 and (group_width if weights else max(window.strides)) == 1
    tile = choose_stencil_tile(
        height, width, ceil_div(window.size[-2], window.strides[-2]) if is_shared else 1, target, knobs
    )
    return Launch(Stencil(layouts_of(places), function, bool(weights), epilogue, tile), places, Decision(task, knobs))


def _assemble(op: PointwiseAssemble, inputs: Sequence[Place], result: Place, is_vectorised: bool) -> Launch | None:
    pieces = []
    for (program, sources), corner in zip(op.split(inputs), op.assemble.corners, strict=True):
        shape = broadcast_shape(*(source.layout.shape for source in sources))
        places = [*sources, result.seen_as(result.layout.box(corner, shape))]
        if not (program.is_identity and places[0] == places[1]):
            pieces.append(Launch(_piece_kernel(layouts_of(places), program), places))
    return Pieces.launch(pieces, is_vectorised) if pieces else None


@lru_cache(maxsize=256)
def _piece_kernel(operands: tuple[Layout, ...], program: Program) -> Kernel:
    transpose = BlockTranspose.over(*operands) if program.is_identity else None
    return transpose or PointwiseLoop.over(operands, program)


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
