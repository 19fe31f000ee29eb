"""f(x, y) @ w is computed as the matmul, or the 1×1 conv, copies its rows: a DenseNet's batch norms, or a gate."""

import math

from compiler.ir import build
from compiler.ir.contractions import Conv, MatMul
from compiler.ir.fused import Fused
from compiler.ir.graph import FLOAT32, Node, joined_origins
from compiler.ir.ops import Pointwise
from compiler.ir.program import Program
from compiler.passes.rewrite import Refusal, Uses


def fuse_prologues(node: Node, uses: Uses) -> Node | Refusal | None:
    op = node.op
    if isinstance(op, MatMul | Conv):
        op = Fused(op, 2, Program.identity(node.dtype))
    if not isinstance(op, Fused) or op.prologue or not _reads_rows_once(op) or not node.inputs[1].is_known:
        return None
    left, right, *others = node.inputs
    if not isinstance(left.op, Pointwise) or left.op.axes or left.dtype != FLOAT32:
        return None
    if uses[left] > 1 or left in others:
        return Refusal("its input has another reader")
    first = next((source for source in left.inputs if source.type == left.type), None)
    if first is None or not left.op.program.is_light:
        return Refusal("its input is quicker computed apart")
    prologue, (_, *sides) = left.op.program.with_first(first, left.inputs)
    if prologue.arity != 1 + len(sides):
        return None
    fused = build.apply(Fused(op.anchor, 2 + len(sides), op.epilogue, prologue), first, right, *sides, *others)
    fused.origins = joined_origins([node, left])
    return fused


def _reads_rows_once(op: Fused) -> bool:
    anchor = op.anchor
    return isinstance(anchor, MatMul) or (
        isinstance(anchor, Conv) and anchor.groups == math.prod(anchor.window.size) == 1
    )
