"""sa (a - za) @ sw (w - zw) = sa sw (a @ w - za sum(w - zw) - zw sum(a)), with a @ w summed exactly in integers.

Max pools and lookups also run on the stored integers, and quantising what was just dequantised does nothing.
"""

from dataclasses import dataclass

import numpy as np

from compiler.ir import build
from compiler.ir.contractions import Conv, MatMul, Pool
from compiler.ir.evaluate import known_value
from compiler.ir.graph import INT8, INT32, UINT8, Node
from compiler.ir.ops import Assemble, Gather
from compiler.ir.views import Reshape, Transpose, View
from compiler.passes.rewrite import Refusal, Uses

_FARTHEST = 16  # views and pads that are looked through, so that a long chain of them is not walked again and again


@dataclass(frozen=True)
class _Stored:
    """(values - zero) * scale."""

    values: Node
    zero: Node
    scale: Node

    @property
    def is_per_tensor(self) -> bool:
        return self.zero.type.size == self.scale.type.size == 1

    def holding(self, values: Node) -> "_Stored":
        """Other values with the same, per-tensor, parameters."""
        return _Stored(values, *(build.reshape(node, (1,) * values.rank) for node in (self.zero, self.scale)))

    def dequantized(self) -> Node:
        return build.pointwise("dequantize", [self.values, self.zero, self.scale], self.scale.dtype)


def fold_quantisation(node: Node, uses: Uses) -> Node | Refusal | None:
    if isinstance(node.op, Conv | MatMul):
        data, weights = _stored(node.inputs[0], padding=0), _stored(node.inputs[1])
        return _integer_product(node.op, data, weights) if data and weights else None
    if isinstance(node.op, Gather) or (isinstance(node.op, Pool) and node.op.function == "max"):
        source = _stored(node.inputs[0], padding=-np.inf if isinstance(node.op, Pool) else None)
        if source and source.is_per_tensor and source.scale.is_known and known_value(source.scale).item() > 0:
            return source.holding(build.apply(node.op, source.values, *node.inputs[1:])).dequantized()
    if build.is_call(node, "quantize") and (source := _stored(node.inputs[0])):
        _, scale, zero = node.inputs
        same = source.values.dtype == node.dtype and _equal(source.scale, scale) and _equal(source.zero, zero)
        return source.values if same else None
    if build.is_call(node, "dequantize") and build.is_call(node.inputs[0], "quantize") and node.inputs[0].dtype == INT8:
        # The CPU multiplies unsigned activations, so every reader gets the tensor in that form.
        return _unsigned(_Stored(*node.inputs)).dequantized()
    return None


def _equal(first: Node, second: Node) -> bool:
    return first.is_known and second.is_known and bool(np.all(known_value(first) == known_value(second)))


def _stored(node: Node, padding: float | None = None, reach: int = _FARTHEST) -> _Stored | None:
    """The integers behind a value, looking through views and through a pad with this value."""
    if build.is_call(node, "dequantize"):
        return _Stored(*node.inputs) if node.inputs[0].dtype in (INT8, UINT8) else None
    if not reach:
        return None
    if isinstance(node.op, View) and (inner := _stored(node.inputs[0], reach=reach - 1)):
        return _viewed(inner, node.op)
    if isinstance(node.op, Assemble) and padding is not None and (inner := _stored(node.inputs[0], padding, reach - 1)):
        borders = node.inputs[1:]
        if inner.is_per_tensor and all(
            border.is_known and (known_value(border) == padding).all() for border in borders
        ):
            fill = inner.zero if padding == 0 else build.constant(np.iinfo(inner.values.dtype).min, inner.values.dtype)
            slabs = (build.folded(build.broadcast(fill, border.shape)) for border in borders)
            return inner.holding(build.apply(node.op, inner.values, *slabs))
    return None


def _viewed(stored: _Stored, view: View) -> _Stored | None:
    values = build.apply(view, stored.values)
    if stored.is_per_tensor:
        return stored.holding(values)
    if isinstance(view, Transpose):
        return _Stored(values, build.apply(view, stored.zero), build.apply(view, stored.scale))
    if isinstance(view, Reshape):
        zero, scale = (
            build.reshape_operand(node, stored.values.shape, view.shape) for node in (stored.zero, stored.scale)
        )
        return _Stored(values, zero, scale) if zero and scale else None
    return None


def _unsigned(stored: _Stored) -> _Stored:
    return (
        stored
        if stored.values.dtype == UINT8
        else _Stored(_plus_128(stored.values), _plus_128(stored.zero), stored.scale)
    )


def _plus_128(signed: Node, reach: int = _FARTHEST) -> Node:
    """Moved up to where the bytes are made, so that it is no kernel of its own."""
    if build.is_call(signed, "quantize"):
        return build.pointwise("quantize", [*signed.inputs[:2], _plus_128(signed.inputs[2])], UINT8)
    if reach and isinstance(signed.op, View | Assemble):
        return build.folded(build.apply(signed.op, *(_plus_128(source, reach - 1) for source in signed.inputs)))
    return build.folded(build.call("xor", build.cast(signed, UINT8), 128))


def _integer_product(op: Conv | MatMul, data: _Stored, weights: _Stored) -> Node | Refusal:
    if not (weights.values.is_known and weights.zero.is_known):
        return Refusal("the right operand is not constant, so it cannot be packed in fours")
    k_axes = tuple(range(weights.values.rank - 1)) if isinstance(op, Conv) else (weights.values.rank - 2,)
    varies = any(node.shape[axis] > 1 for node in (weights.zero, weights.scale) for axis in k_axes)
    if varies or not (
        data.is_per_tensor or (isinstance(op, MatMul) and data.zero.shape[-1] == data.scale.shape[-1] == 1)
    ):
        return Refusal("a scale or a zero point varies along the summed axis")
    data = _unsigned(data)
    centred = known_value(weights.values).astype(np.int16) - known_value(weights.zero)
    if 255 * np.abs(centred).sum(k_axes).max() >= 2**31:
        return Refusal("a sum could overflow 32 bits")
    # The smallest shift of each column that lets it fit in int8. For symmetric weights there is none.
    shift = np.maximum(centred.max(k_axes, keepdims=True) - 127, 0) + np.minimum(
        centred.min(k_axes, keepdims=True) + 128, 0
    )
    sums = build.apply(op, data.values, build.constant(centred - shift, INT8))
    offset = build.mul(build.cast(data.zero, INT32), build.constant(centred.sum(k_axes, keepdims=True), INT32))
    if shift.any():
        columns = centred.shape[-1] if isinstance(op, Conv) and op.groups > 1 else 1
        data_sums = build.apply(op, data.values, build.constant(np.ones((*centred.shape[:-1], columns), INT8)))
        offset = build.sub(offset, build.mul(data_sums, build.constant(shift, INT32)))
    return _Stored(sums, offset, build.mul(data.scale, weights.scale)).dequantized()
