"""f(conv(x, w), y) is computed as the conv's tiles leave the registers. So are matmuls and pools."""

from compiler.ir import build
from compiler.ir.contractions import Conv, MatMul, Pool
from compiler.ir.fused import Fused
from compiler.ir.graph import Node
from compiler.ir.ops import Pointwise
from compiler.passes.rewrite import Refusal, Uses


def fuse_epilogues(node: Node, uses: Uses) -> Node | Refusal | None:
    if not isinstance(node.op, Pointwise) or node.op.axes:
        return None
    refusal = None
    for anchor in node.inputs:
        if isinstance(anchor.op, MatMul | Conv | Pool) and anchor.shape == node.shape:
            if uses[anchor] > 1:
                refusal = Refusal("its input has another reader")
                continue
            epilogue, arguments = node.op.program.with_first(anchor, node.inputs)
            fused = build.apply(Fused(anchor.op, len(anchor.inputs), epilogue), *anchor.inputs, *arguments[1:])
            fused.origins = anchor.origins
            return fused
    return refusal
