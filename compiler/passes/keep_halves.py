"""x @ widen(w) = x @ w: weights that are stored in 16 bits stay so, and are widened as the kernel loads them."""

from compiler.ir import build
from compiler.ir.contractions import Conv, MatMul
from compiler.ir.graph import FLOAT32, HALVES, Node
from compiler.ir.ops import Gather
from compiler.ir.views import View
from compiler.passes.rewrite import Uses


def keep_halves(node: Node, uses: Uses) -> Node | None:
    if isinstance(node.op, Conv | MatMul) and (weights := _before_widening(node.inputs[1])):
        return build.apply(node.op, node.inputs[0], weights)
    if isinstance(node.op, View | Gather) and (table := _before_widening(node.inputs[0])):
        return build.cast(build.apply(node.op, table, *node.inputs[1:]), FLOAT32)
    return None


def _before_widening(node: Node) -> Node | None:
    return node.inputs[0] if node.is_known and build.is_call(node, "cast") and node.inputs[0].dtype in HALVES else None
