"""Quantised ops, spelled as float ops between a dequantise and a quantise. `fold_quantisation` makes them integer."""

from typing import Any

import numpy as np

from compiler.errors import UnsupportedError
from compiler.frontend.ops.linear import matmul
from compiler.frontend.ops.reductions import largest, smallest
from compiler.frontend.ops.shapes import pick
from compiler.frontend.ops.windows import conv
from compiler.frontend.registry import converts, one_axis
from compiler.frontend.tensors import element_dtype
from compiler.ir import build
from compiler.ir.build import call, div, sub
from compiler.ir.graph import FLOAT32, HALVES, INT32, UINT8, DType, Node, require


def _along(parameter: Node, x: Node, axis: int, block_size: int = 0) -> Node:
    """A scale or a zero point, shaped to broadcast over `x`."""
    if parameter.type.size == 1:
        return build.reshape(parameter, ())
    axis = one_axis(axis, x.rank)
    if block_size:
        return pick(parameter, axis, np.arange(x.shape[axis]) // block_size)
    return (
        parameter
        if parameter.rank > 1
        else build.reshape(parameter, build.replaced((1,) * x.rank, axis, x.shape[axis]))
    )


def _quantize(
    x: Node, scale: Node, zero: Node | None, axis: int = 1, block_size: int = 0, dtype: DType = UINT8
) -> Node:
    zero = zero or build.constant(0, dtype)
    if zero.dtype.kind not in "iu" or zero.dtype.itemsize > 2:
        raise UnsupportedError(f"quantising to {zero.dtype} is not supported")
    operands = [
        build.cast(x, FLOAT32),
        *(_along(node, x, axis, block_size) for node in (build.cast(scale, FLOAT32), zero)),
    ]
    return build.pointwise("quantize", operands, zero.dtype)


def _dequantize(x: Node, scale: Node | None, zero: Node | None, axis: int = 1, block_size: int = 0) -> Node:
    """Without a scale, the result is the integer `x - zero`."""
    scale, zero = scale or build.constant(1, INT32), zero or build.constant(0, x.dtype)
    require(
        x.dtype.kind in "iu" and zero.dtype == x.dtype, f"cannot dequantise {x.dtype} with a zero point of {zero.dtype}"
    )
    return build.pointwise(
        "dequantize", [x, *(_along(node, x, axis, block_size) for node in (zero, scale))], scale.dtype
    )


@converts("QuantizeLinear")
def quantize_linear(
    x: Node,
    scale: Node,
    zero: Node | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,  # only concerns 8-bit floats
) -> Node:
    return _quantize(x, scale, zero, axis, block_size, element_dtype(output_dtype) if output_dtype else UINT8)


@converts("DequantizeLinear", takes_halves=True)
def dequantize_linear(
    x: Node, scale: Node, zero: Node | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Node:
    dtype = element_dtype(output_dtype) if output_dtype else scale.dtype
    result = _dequantize(x, build.cast(scale, FLOAT32), zero, axis, block_size)
    return build.narrow(result, dtype) if dtype in HALVES else result


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Node) -> list[Node]:
    low = build.reshape(call("min", smallest(x, range(x.rank)), 0), ())
    spread = sub(build.reshape(call("max", largest(x, range(x.rank)), 0), ()), low)
    scale = call("where", call("equal", spread, 0), 1, div(spread, 255))
    zero = _quantize(call("neg", low), scale, None)
    return [_quantize(x, scale, zero), scale, zero]


@converts("MatMulInteger")
def matmul_integer(a: Node, b: Node, a_zero: Node | None = None, b_zero: Node | None = None) -> Node:
    return matmul(_dequantize(a, None, a_zero, axis=-2), _dequantize(b, None, b_zero, axis=-1))


@converts("QLinearMatMul")
def qlinear_matmul(
    a: Node, a_scale: Node, a_zero: Node, b: Node, b_scale: Node, b_zero: Node, scale: Node, zero: Node
) -> Node:
    return _quantize(
        matmul(_dequantize(a, a_scale, a_zero, axis=-2), _dequantize(b, b_scale, b_zero, axis=-1)), scale, zero, axis=-2
    )


@converts("ConvInteger", passes_on=conv)
def conv_integer(x: Node, w: Node, x_zero: Node | None = None, w_zero: Node | None = None, **rest: Any) -> Node:
    return conv(_dequantize(x, None, x_zero), _dequantize(w, None, w_zero, axis=0), **rest)


@converts("QLinearConv", passes_on=conv)
def qlinear_conv(
    x: Node,
    x_scale: Node,
    x_zero: Node,
    w: Node,
    w_scale: Node,
    w_zero: Node,
    scale: Node,
    zero: Node,
    bias: Node | None = None,
    **rest: Any,
) -> Node:
    real_bias = bias and build.mul(build.cast(bias, FLOAT32), build.mul(x_scale, w_scale))
    result = conv(_dequantize(x, x_scale, x_zero), _dequantize(w, w_scale, w_zero, axis=0), real_bias, **rest)
    return _quantize(result, scale, zero)
