"""f(constants) = a constant."""

from compiler.errors import ModelError
from compiler.ir import build
from compiler.ir.graph import Node, ShapeError
from compiler.ir.ops import Constant
from compiler.passes.rewrite import Uses


def fold_constants(node: Node, uses: Uses) -> Node | None:
    if not node.inputs or not all(isinstance(source.op, Constant) for source in node.inputs):
        return None
    try:
        return build.folded(node)
    except ShapeError as error:
        raise ModelError(f"node {', '.join(map(repr, node.origins))}: {error}") from None
