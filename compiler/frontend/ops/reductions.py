"""Reductions over axes."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from compiler.frontend.ops.activations import log1p
from compiler.frontend.ops.elementwise import power, sign
from compiler.frontend.ops.shapes import drop_axes, pad_or_crop
from compiler.frontend.registry import CONVERTERS, converts, distinct_axes, integers, one_axis, scalar_of
from compiler.ir import build
from compiler.ir.build import add, call, div, sub
from compiler.ir.functions import neutral_element
from compiler.ir.graph import FLOAT64, INT64, Node
from compiler.ir.ops import Pointwise

Reducer = Callable[[Node, list[int]], Node]
total, largest, smallest = (partial(build.reduce, function) for function in ("add", "max", "min"))


def mean(x: Node, axes: Iterable[int]) -> Node:
    """Equal values give that very value, as a norm would magnify any difference. Integers never overflow midway."""
    axes = list(axes)
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.itemsize < 8:
        wide = FLOAT64 if x.dtype.kind == "f" else INT64
        return build.cast(div(total(x, axes, wide), count), x.dtype)
    if x.dtype.kind == "f":
        rough = div(total(x, axes), count)
        correction = div(total(sub(x, rough), axes), count)
        return call("where", call("less", call("abs", correction), math.inf), add(rough, correction), rough)
    remainders = total(call("remainder", x, count), axes)
    quotient, rest = add(total(div(x, count), axes), div(remainders, count)), call("remainder", remainders, count)
    # The result rounds towards zero, so a rest of the other sign takes one off it.
    opposed = call("less", build.mul(sign(quotient), rest), 0)
    return call("where", opposed, sub(quotient, sign(quotient)), quotient)


def norm(order: int, x: Node, axes: Iterable[int]) -> Node:
    axes, is_widened = list(axes), x.dtype.kind != "f" and order > 1
    sums = total(power(call("abs", build.cast(x, FLOAT64) if is_widened else x), build.constant(order)), axes)
    root = power(sums, build.constant(1 / order))
    if not is_widened:
        return root
    # float64 rounds the largest integers, which must neither wrap around nor give less than the largest term.
    highest = np.nextafter(float(np.iinfo(x.dtype).max) + 1, 0)
    return call("max", build.cast(call("min", root, highest), x.dtype), largest(call("abs", x), axes))


@converts("Log")
def log(x: Node) -> Node:
    """In a log-softmax one term of the sum is 1, and adding the others to it would round a confident answer to 0."""
    if not (isinstance(x.op, Pointwise) and x.op.axes and x.op.program.functions == ["add"]):
        return call("log", x)
    if not build.is_call(terms := x.inputs[0], "exp"):
        return call("log", x)
    is_one = call("equal", terms, 1)
    ones, rest = total(build.cast(is_one, x.dtype), x.op.axes), total(call("where", is_one, 0, terms), x.op.axes)
    return call("where", call("equal", ones, 0), call("log", rest), log1p(add(sub(ones, 1), rest)))


def _log_sum_exp(x: Node, axes: list[int]) -> Node:
    peak = largest(x, axes)
    shift = call("where", call("less", call("abs", peak), math.inf), peak, 0)
    return add(log(total(call("exp", sub(x, shift)), axes)), shift)


def _reduce(
    reduction: Reducer,
    data: Node,
    axes_input: Node | None = None,
    *,
    axes: list[int] | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Node:
    axes = distinct_axes(integers(axes_input, axes) or range(0 if noop_with_empty_axes else data.rank), data.rank)
    result = reduction(data, axes)
    return result if keepdims else drop_axes(result, axes)


_REDUCTIONS: dict[str, Reducer] = {
    "ReduceSum": total,
    "ReduceMean": mean,
    "ReduceMax": largest,
    "ReduceMin": smallest,
    "ReduceProd": partial(build.reduce, "mul"),
    "ReduceL1": partial(norm, 1),
    "ReduceL2": partial(norm, 2),
    "ReduceSumSquare": lambda x, axes: total(build.mul(x, x), axes),
    "ReduceLogSum": lambda x, axes: call("log", total(x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
}
CONVERTERS.update({op_type: partial(_reduce, reduction) for op_type, reduction in _REDUCTIONS.items()})


@converts("GlobalAveragePool")
def global_average_pool(x: Node) -> Node:
    return mean(x, range(2, x.rank))


@converts("GlobalMaxPool")
def global_max_pool(x: Node) -> Node:
    return largest(x, range(2, x.rank))


@converts("GlobalLpPool")
def global_lp_pool(x: Node, *, p: int = 2) -> Node:
    return norm(p, x, range(2, x.rank))


def _scan(function: str, x: Node, axis_input: Node, *, exclusive: int = 0, reverse: int = 0) -> Node:
    """In log2(n) rounds, each of which joins every element with one twice as far back.

    Each result is summed in an order of its own, so in float32 a running sum of positive terms could go down.
    """
    axis, dtype = one_axis(scalar_of(axis_input), x.rank), x.dtype
    x = build.cast(x, FLOAT64) if dtype.kind == "f" else x

    def shifted(values: Node, distance: int) -> Node:
        before = build.replaced((0,) * x.rank, axis, -distance if reverse else distance)
        return pad_or_crop(values, before, [-count for count in before], neutral_element(function, x.dtype))

    x = shifted(x, 1) if exclusive else x
    for round_ in range(max(x.shape[axis] - 1, 0).bit_length()):
        x = call(function, x, shifted(x, 1 << round_))
    return build.cast(x, dtype)


CONVERTERS.update(CumSum=partial(_scan, "add"), CumProd=partial(_scan, "mul"))
