"""Picks the kind of kernel for a node, and says which layouts that kernel can read."""

from collections.abc import Sequence

from compiler.ir.build import constant_value
from compiler.ir.contractions import Conv, MatMul, Pool
from compiler.ir.fused import Attention, Fused, PointwiseAssemble, as_pointwise_assemble
from compiler.ir.graph import UINT8, Node, Op
from compiler.ir.layout import Layout
from compiler.ir.ops import Assemble, Gather, Pointwise, Scatter
from compiler.ir.program import Program
from compiler.ir.views import View
from compiler.kernels.attention import lower_attention
from compiler.kernels.buffers import BufferView
from compiler.kernels.copy import lower_assemble
from compiler.kernels.gather import Update, lower_gather
from compiler.kernels.gemm.lower import GemmProblem, conv_as_gemm, lower_gemm, matmul_as_gemm
from compiler.kernels.gemm.spec import GemmOperands
from compiler.kernels.kernel import Launch, Lowering, layouts_of
from compiler.kernels.knobs import Decision, Tuning
from compiler.kernels.pointwise import PointwiseLoop
from compiler.kernels.stencil import lower_stencil
from compiler.kernels.winograd.lower import lower_winograd
from compiler.target import Target

_WIDEST_STENCIL_GROUP = 12


def _anchor(op: Op) -> Op:
    return op.anchor if isinstance(op, Fused) else op


def _is_stencil(node: Node, target: Target) -> bool:
    """A pool, or a conv whose groups are too narrow to fill a GEMM's vectors. A stencil's vector holds whole groups."""
    op = _anchor(node.op)
    if not isinstance(op, Conv):
        return isinstance(op, Pool)
    image, weights, *_ = node.inputs
    is_narrow = weights.shape[-2] <= min(_WIDEST_STENCIL_GROUP, target.lanes)
    return op.groups > 1 and node.shape[-1] == image.shape[-1] and is_narrow


def can_read(node: Node, position: int, layout: Layout, target: Target) -> bool:
    """Kernels take any strides, but an operand whose vectors are loaded many times is worth a copy."""
    op = _anchor(node.op)
    if isinstance(op, View):
        return op.look(layout) is not None
    if position == 0 and isinstance(op, Pool | Conv | MatMul):
        return layout.has_dense_rows or not (_is_stencil(node, target) or layout.dtype == UINT8)
    if position == 1 and isinstance(op, Conv | MatMul) and constant_value(node.inputs[1]) is None:
        return layout.is_dense if isinstance(op, Conv) else layout.strides[-1] in (0, 1)
    return not (isinstance(op, Attention) and position in (1, 2)) or layout.strides[-1] in (0, 1)


def lower_node(
    node: Node, inputs: Sequence[BufferView], result: BufferView, lowering: Lowering, tuning: Tuning, sample_rows: int
) -> Launch | None:
    """None if the node's value is already where it belongs. `sample_rows` is as in `GemmProblem`."""
    op, arity, epilogue, prologue = node.op, len(inputs), Program.identity(node.dtype), None
    if isinstance(op, Fused):
        arity, epilogue, prologue, op = op.arity, op.epilogue, op.prologue, op.anchor
    epilogue_inputs = tuple(view.broadcast(node.shape) for view in inputs[arity:])
    match op:
        case Pointwise():
            return Launch(PointwiseLoop.over(layouts_of([*inputs, result]), op.program, op.axes), [*inputs, result])
        case Assemble() | PointwiseAssemble():
            is_vectorised = "vectorise_copies" in lowering.enabled
            return lower_assemble(as_pointwise_assemble(op, node.type), inputs, result, is_vectorised)
        case Gather():
            return lower_gather(op, inputs[0], inputs[1], result)
        case Scatter():
            return Launch(Update(layouts_of([*inputs, result]), op.function), [*inputs, result])
        case Pool() | Conv() if _is_stencil(node, lowering.target):
            return lower_stencil(op, inputs[:arity], epilogue_inputs, result, epilogue, lowering.target, tuning)
        case Conv() | MatMul():
            left, right, *prologue_inputs = inputs[:arity]
            views = GemmOperands(left, right, result, (), tuple(prologue_inputs), epilogue_inputs)
            problem = GemmProblem(views, epilogue, constant_value(node.inputs[1]), prologue, sample_rows)
            if isinstance(op, Conv):
                return _lower_conv(op, problem, lowering, tuning)
            matrices = matmul_as_gemm(problem)
            return _gemm_launch(matrices, lowering, matrices.decision("matmul", "", tuning))
        case Attention():
            return lower_attention(op, inputs, result, lowering, tuning)
    return None


def _lower_conv(op: Conv, problem: GemmProblem, lowering: Lowering, tuning: Tuning) -> Launch:
    direct = conv_as_gemm(op, problem, lowering)
    decision = direct.decision("conv", f", {op.window}", tuning)
    return lower_winograd(op, problem, direct.layer, lowering, decision) or _gemm_launch(direct, lowering, decision)


def _gemm_launch(problem: GemmProblem, lowering: Lowering, decision: Decision) -> Launch:
    kernel, views = lower_gemm(problem, lowering, decision.knobs)
    return Launch(kernel, list(views), decision)
