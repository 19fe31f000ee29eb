"""f(constants) = a constant."""

from compiler.errors import ModelError
from compiler.ir import build
from compiler.ir.graph import Node, ShapeError
from compiler.passes.rewrite import Uses


def fold_constants(node: Node, uses: Uses) -> Node | None:
    arrays = [array for source in node.inputs if (array := build.constant_value(source)) is not None]
    if not arrays or len(arrays) < len(node.inputs):
        return None
    try:
        return build.constant(node.op.evaluate(*arrays))
    except ShapeError as error:
        raise ModelError(f"node {', '.join(map(repr, node.origins))}: {error}") from None
