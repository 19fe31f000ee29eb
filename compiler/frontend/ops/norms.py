"""Normalisations, spelled out. Pointwise fusion turns each back into one kernel, as it does an exporter's spelling."""

import math
from collections.abc import Sequence

import numpy as np

from compiler.errors import UnsupportedError
from compiler.frontend.ops.reductions import largest, log, mean, norm, total
from compiler.frontend.registry import converts, distinct_axes, one_axis
from compiler.frontend.tensors import element_dtype
from compiler.ir import build
from compiler.ir.build import add, call, div, mul, sub
from compiler.ir.evaluate import known_value
from compiler.ir.graph import HALVES, Node, require

_LARGEST_FOLDED_MEAN = 32  # in units of the result; a larger one, folded into the bias, would cancel too many bits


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
    shift = mul(average, factor)
    if shift.is_known and (np.abs(known_value(shift)) <= _LARGEST_FOLDED_MEAN).all():
        return add(mul(x, per_channel(factor, x)), per_channel(sub(bias, shift), x))
    centred = add(x, per_channel(call("neg", average), x))
    return add(mul(centred, per_channel(factor, x)), per_channel(bias, x))


def _variance(centred: Node, axes: Sequence[int]) -> Node:
    return div(total(mul(centred, centred), axes), math.prod(centred.shape[axis] for axis in axes))


def _standardised(x: Node, axes: range, epsilon: float) -> list[Node]:
    """Also gives the mean and the inverse deviation."""
    average = mean(x, axes)
    centred = sub(x, average)
    factor = _inverse_deviation(_variance(centred, axes), epsilon)
    return [mul(centred, factor), average, factor]


@converts("MeanVarianceNormalization")
def mean_variance_norm(x: Node, *, axes: list[int] | None = None, epsilon: float = 1e-9) -> Node:
    """Before opset 29 the standard's definition subtracts two squares, which can give a negative variance."""
    axes = distinct_axes([0, 2, 3] if axes is None else axes or list(range(x.rank)), x.rank)
    centred = sub(x, mean(x, axes))
    return div(centred, add(call("sqrt", _variance(centred, axes)), epsilon))


@converts("LayerNormalization", takes_halves=True)
def layer_norm(
    x: Node, scale: Node, bias: Node | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Node]:
    result, *statistics = _standardised(build.widen(x), range(one_axis(axis, x.rank), x.rank), epsilon)
    result = mul(result, build.widen(scale))
    result = add(result, build.widen(bias)) if bias else result
    stashed = (build.cast(statistic, element_dtype(stash_type)) for statistic in statistics)
    return [build.narrow(result, x.dtype) if x.dtype in HALVES else result, *stashed]


@converts("InstanceNormalization")
def instance_norm(x: Node, scale: Node, bias: Node, *, epsilon: float = 1e-5) -> Node:
    return add(mul(_standardised(x, range(2, x.rank), epsilon)[0], per_channel(scale, x)), per_channel(bias, x))


@converts("GroupNormalization")
def group_norm(
    x: Node, scale: Node, bias: Node, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Node:
    require(num_groups > 0 and scale.type.size in (num_groups, x.shape[1]), "the groups do not fit")
    grouped = build.reshape(x, (x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    # Before opset 21 there is one scale for each group, and since then one for each channel.
    scale, bias = (
        build.reshape(node, (num_groups, node.type.size // num_groups) + (1,) * (x.rank - 2)) for node in (scale, bias)
    )
    return build.reshape(add(mul(_standardised(grouped, range(2, grouped.rank), epsilon)[0], scale), bias), x.shape)


@converts("LpNormalization")
def lp_norm(x: Node, *, axis: int = -1, p: int = 2) -> Node:
    length = norm(p, x, [one_axis(axis, x.rank)])
    return div(x, call("where", call("equal", length, 0), 1, length))


def softmax_axes(x: Node, axis: int | None, opset: int) -> range:
    """Before opset 13, the input is read as a matrix that is cut at `axis`."""
    if opset < 13:
        return range(one_axis(1 if axis is None else axis, x.rank), x.rank)
    axis = one_axis(-1 if axis is None else axis, x.rank)
    return range(axis, axis + 1)


@converts("Softmax")
def softmax(x: Node, *, opset: int, axis: int | None = None) -> Node:
    axes = softmax_axes(x, axis, opset)
    weights = call("exp", sub(x, largest(x, axes)))
    return mul(weights, div(1, total(weights, axes)))


@converts("LogSoftmax")
def log_softmax(x: Node, *, opset: int, axis: int | None = None) -> Node:
    axes = softmax_axes(x, axis, opset)
    shifted = sub(x, largest(x, axes))
    return sub(shifted, log(total(call("exp", shifted), axes)))
