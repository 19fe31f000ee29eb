"""f(conv(x, w), y) is computed as the conv's tiles leave the registers. So are matmuls and pools."""

from compiler.ir import build
from compiler.ir.graph import Node
from compiler.ir.ops import Conv, Fused, MatMul, Pointwise, Pool
from compiler.ir.program import Argument, ProgramBuilder
from compiler.passes.rewrite import Uses


def fuse_epilogues(node: Node, uses: Uses) -> Node | None:
    if not isinstance(node.op, Pointwise) or node.op.axes:
        return None
    for anchor in node.inputs:
        if isinstance(anchor.op, MatMul | Conv | Pool) and uses[anchor] == 1 and anchor.shape == node.shape:
            arguments = list(dict.fromkeys([anchor, *node.inputs]))
            program = ProgramBuilder()
            positions = {source: program.add(Argument(source.dtype, index)) for index, source in enumerate(arguments)}
            epilogue = program.finish(program.inline(node.op.program, [positions[source] for source in node.inputs]))
            fused = build.apply(Fused(anchor.op, len(anchor.inputs), epilogue), *anchor.inputs, *arguments[1:])
            fused.origins = anchor.origins
            return fused
    return None
