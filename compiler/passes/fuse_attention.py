"""f(q @ k) @ v is one kernel, for any f that works row by row: a scale, a mask, a softmax, in any spelling."""

from compiler.ir import build
from compiler.ir.contractions import MatMul
from compiler.ir.fused import Attention
from compiler.ir.graph import FLOAT32, Node, joined_origins
from compiler.ir.ops import Pointwise
from compiler.passes.rewrite import Refusal, Uses


def fuse_attention(node: Node, uses: Uses) -> Node | Refusal | None:
    if not isinstance(node.op, MatMul):
        return None
    weights, values = node.inputs
    if not isinstance(weights.op, Pointwise) or weights.op.axes != (node.rank - 1,):
        return None
    scores = next(
        (source for source in weights.inputs if isinstance(source.op, MatMul) and source.shape == weights.shape), None
    )
    if scores is None:
        return None
    if scores.inputs[1].is_known or values.is_known:
        return Refusal("constant operands are quicker packed, in a kernel of their own")
    if uses[scores] > 1 or uses[weights] > 1:
        return Refusal("the scores have another reader")
    if {scores.dtype, weights.dtype} != {FLOAT32} or scores.shape[:-1] != node.shape[:-1]:
        return Refusal("it takes float32 scores for each head")
    program, arguments = weights.op.program.with_first(scores, weights.inputs)
    fused = build.apply(Attention(Pointwise(program, weights.op.axes)), *scores.inputs, values, *arguments[1:])
    fused.origins = joined_origins([scores, weights])
    return fused
