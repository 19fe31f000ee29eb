"""A chain of reshapes and transposes is one reshape or one transpose, whenever that gives the same strides."""

from compiler.ir import build
from compiler.ir.graph import Node
from compiler.ir.layout import Layout
from compiler.ir.views import Reshape, Transpose
from compiler.passes.rewrite import Uses


def simplify_views(node: Node, uses: Uses) -> Node | None:
    if not isinstance(node.op, Reshape | Transpose):
        return None
    (inner,) = node.inputs
    match node.op, inner.op:
        case Reshape(), Reshape():
            return build.reshape(inner.inputs[0], node.shape)
        case Transpose(order=outer_order), Transpose(order=inner_order):
            return build.transpose(inner.inputs[0], (inner_order[axis] for axis in outer_order))
        case Reshape(), Transpose() as transpose if isinstance(inner.inputs[0].op, Reshape):
            return _as_transpose(
                inner.inputs[0].inputs[0], transpose.look(Layout.dense(inner.inputs[0].type)).reshape(node.shape)
            )
    return None


def _as_transpose(source: Node, seen: Layout | None) -> Node | None:
    """Exporters fold leading axes together around a transpose of the last two."""
    axes = Layout.dense(source.type).axes
    if seen is None or sorted(seen.axes) != sorted(axes):
        return None
    unused = list(range(source.rank))
    order = [unused.pop([axes[axis] for axis in unused].index(wanted)) for wanted in seen.axes]
    return build.transpose(source, order)
