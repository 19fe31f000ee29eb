"""pool(x) @ w = pool(x @ w), for a summing pool and a 1×1 conv. Whichever leaves less for the other goes first."""

import math

from compiler.ir import build
from compiler.ir.contractions import Conv, Pool
from compiler.ir.evaluate import known_value
from compiler.ir.graph import FLOAT32, Node
from compiler.ir.ops import Assemble
from compiler.ir.weight_structure import has_whole_column
from compiler.passes.rewrite import Uses


def swap_pools(node: Node, uses: Uses) -> Node | None:
    if _is_sum_pool(node) and uses[conv := node.inputs[0]] == 1 and _is_point_conv(conv):
        # A DenseNet's transition: the conv then has a quarter of the pixels.
        if 2 * node.type.size > conv.type.size or not _commutes(conv):
            return None
        return build.apply(conv.op, build.apply(node.op, conv.inputs[0]), conv.inputs[1])
    if _is_point_conv(node) and 2 * node.shape[-1] <= node.inputs[0].shape[-1]:
        return _conv_first(node, uses)
    return None


def _is_sum_pool(node: Node) -> bool:
    return isinstance(node.op, Pool) and node.op.function == "add" and node.dtype == FLOAT32


def _is_point_conv(node: Node) -> bool:
    op = node.op
    is_point = isinstance(op, Conv) and op.groups == math.prod(op.window.size) == math.prod(op.window.strides) == 1
    return is_point and node.dtype == FLOAT32 and node.inputs[1].is_known


def _commutes(conv: Node) -> bool:
    """A zero weight must not meet a pooled sum that has overflowed, and sums of whole numbers must stay exact."""
    weights = known_value(conv.inputs[1]).astype(FLOAT32).reshape(conv.inputs[1].shape[-2:])
    return bool(weights.all()) and not has_whole_column(weights)


def _conv_first(conv: Node, uses: Uses) -> Node | None:
    """An Inception branch: the pool then has fewer channels, and the conv can join its siblings."""
    average = conv.inputs[0]
    if not build.is_call(average, "div") or uses[average] > 1:
        return None
    pool, counts = average.inputs
    if not (
        _is_sum_pool(pool) and uses[pool] == 1 and counts.shape[-1] == 1 and isinstance(pool.inputs[0].op, Assemble)
    ):
        return None
    padded = pool.inputs[0]
    assert isinstance(padded.op, Assemble)
    (image, *borders), before = padded.inputs, padded.op.corners[0]
    values = [build.constant_value(border) for border in borders]
    if image.shape != pool.shape or any(value is None or value.any() for value in values) or not _commutes(conv):
        return None
    after = [whole - start - extent for whole, start, extent in zip(padded.shape, before, image.shape, strict=True)]
    mixed = build.apply(conv.op, image, conv.inputs[1])
    return build.div(build.apply(pool.op, build.pad(mixed, before, after, 0)), counts)
