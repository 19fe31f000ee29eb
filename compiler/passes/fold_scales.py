"""(x @ w + a) * s + b = x @ (w * s) + (a * s + b), for constants that vary along the output channel only.

This is how a batch norm disappears into the conv or matmul before it.
"""

import numpy as np

from compiler.ir import build
from compiler.ir.contractions import Conv, MatMul
from compiler.ir.graph import FLOAT32, Array, Node
from compiler.ir.weight_structure import has_whole_column
from compiler.passes.rewrite import Refusal, Uses


def fold_scales(node: Node, uses: Uses) -> Node | Refusal | None:
    try:
        with np.errstate(over="raise", under="raise", invalid="ignore"):
            return _folded(node, uses)
    except FloatingPointError:
        return Refusal("a folded constant would overflow or underflow")


def _folded(node: Node, uses: Uses) -> Node | None:
    if (scaled := _split(node, "mul", uses)) and scaled[1].all():  # inf * 0 would turn a whole channel into NaN
        source, scale = scaled
        if _has_weights(source):
            weights = source.inputs[1]
            return source.with_inputs([source.inputs[0], build.constant(weights.op.evaluate() * scale)])
        if (biased := _split(source, "add", uses)) and _has_weights(biased[0]):
            return _add(build.mul(biased[0], _over_channels(scale, node)), biased[1] * scale, source)
    if (outer := _split(node, "add", uses)) and (inner := _split(outer[0], "add", uses)) and _has_weights(inner[0]):
        return _add(inner[0], inner[1] + outer[1], outer[0])
    return None


def _split(node: Node, function: str, uses: Uses) -> tuple[Node, Array] | None:
    """For `function(x, c)` in either order: x, if nothing else reads it, and c as a vector over channels."""
    if not build.is_call(node, function):
        return None
    for source, other in node.inputs, node.inputs[::-1]:
        array = build.constant_value(other)
        per_channel = array is not None and array.shape[:-1] == (1,) * (node.rank - 1)
        if array is not None and per_channel and source.shape == node.shape and uses[source] == 1:
            return (source, array.ravel()) if np.isfinite(array).all() else None
    return None


def _has_weights(node: Node) -> bool:
    """Halves and integers would have to be rounded again, and whole numbers would no longer sum exactly."""
    weights = build.constant_value(node.inputs[1]) if isinstance(node.op, Conv | MatMul) else None
    if weights is None or weights.dtype != FLOAT32:
        return False
    return not has_whole_column(weights.reshape(-1, weights.shape[-1]) if isinstance(node.op, Conv) else weights)


def _add(source: Node, bias: Array, absorbed: Node) -> Node:
    result = build.add(source, _over_channels(bias, source))
    result.origins = absorbed.origins
    return result


def _over_channels(vector: Array, like: Node) -> Node:
    return build.constant(vector.reshape((1,) * (like.rank - 1) + (-1,)))
