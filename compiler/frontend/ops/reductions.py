"""Reductions over axes."""

import math
from collections.abc import Callable, Iterable
from functools import partial

from compiler.frontend.ops.shapes import drop_axes
from compiler.frontend.registry import CONVERTERS, converts, distinct_axes, integers
from compiler.ir import build
from compiler.ir.graph import Node

Reduction = Callable[[Node, list[int]], Node]
total, largest = partial(build.reduce, "add"), partial(build.reduce, "max")


def mean(x: Node, axes: Iterable[int]) -> Node:
    axes = list(axes)
    return build.div(total(x, axes), math.prod(x.shape[axis] for axis in axes))


def _reduce(
    reduction: Reduction,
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


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceSum": total,
    "ReduceMean": mean,
    "ReduceMax": largest,
    "ReduceMin": partial(build.reduce, "min"),
    "ReduceProd": partial(build.reduce, "mul"),
}
CONVERTERS.update({op_type: partial(_reduce, reduction) for op_type, reduction in _REDUCTIONS.items()})


@converts("GlobalAveragePool")
def global_average_pool(x: Node) -> Node:
    return mean(x, range(2, x.rank))


@converts("GlobalMaxPool")
def global_max_pool(x: Node) -> Node:
    return largest(x, range(2, x.rank))
