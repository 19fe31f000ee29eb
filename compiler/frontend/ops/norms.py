"""Normalisations, spelled out. Pointwise fusion turns each back into one kernel, as it does an exporter's spelling."""

from compiler.errors import UnsupportedError
from compiler.frontend.ops.reductions import largest, mean, total
from compiler.frontend.registry import converts, one_axis
from compiler.ir import build
from compiler.ir.build import add, call, div, mul, sub
from compiler.ir.graph import Node


def per_channel(values: Node, like: Node) -> Node:
    """A vector, shaped to broadcast along axis 1 of `like`."""
    return build.reshape(values, (like.shape[1],) + (1,) * (like.rank - 2))


def _inverse_deviation(variance: Node, epsilon: float) -> Node:
    return div(1, call("sqrt", add(variance, epsilon)))


@converts("BatchNormalization")
def batch_norm(
    x: Node,
    scale: Node,
    bias: Node,
    average: Node,
    variance: Node,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Node:
    if training_mode or not spatial:
        raise UnsupportedError("only spatial normalisation with stored statistics is supported")
    factor = mul(scale, _inverse_deviation(variance, epsilon))
    return add(mul(x, per_channel(factor, x)), per_channel(sub(bias, mul(average, factor)), x))


@converts("LayerNormalization")
def layer_norm(
    x: Node, scale: Node, bias: Node | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Node]:
    axes = range(one_axis(axis, x.rank), x.rank)
    average = mean(x, axes)
    centred = sub(x, average)
    factor = _inverse_deviation(mean(mul(centred, centred), axes), epsilon)
    result = mul(mul(centred, factor), scale)
    return [add(result, bias) if bias else result, average, factor]


def _softmax_axes(x: Node, axis: int | None, opset: int) -> range:
    """Before opset 13, the input is read as a matrix that is cut at `axis`."""
    if opset < 13:
        return range(one_axis(1 if axis is None else axis, x.rank), x.rank)
    axis = one_axis(-1 if axis is None else axis, x.rank)
    return range(axis, axis + 1)


@converts("Softmax")
def softmax(x: Node, *, opset: int, axis: int | None = None) -> Node:
    axes = _softmax_axes(x, axis, opset)
    weights = call("exp", sub(x, largest(x, axes)))
    return mul(weights, div(1, total(weights, axes)))


@converts("LogSoftmax")
def log_softmax(x: Node, *, opset: int, axis: int | None = None) -> Node:
    axes = _softmax_axes(x, axis, opset)
    shifted = sub(x, largest(x, axes))
    return sub(shifted, call("log", total(call("exp", shifted), axes)))
