"""Ops whose result is known when compiling."""

import math

import numpy as np

from compiler.errors import UnsupportedError
from compiler.frontend.registry import converts, integers_of, scalar_of, value_of
from compiler.frontend.tensors import element_dtype
from compiler.ir import build
from compiler.ir.graph import FLOAT32, INT64, Array, Node, require


@converts("Constant")
def constant(
    *,
    value: Array | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Node:
    choices = (value, None), (value_float, FLOAT32), (value_floats, FLOAT32), (value_int, INT64), (value_ints, INT64)
    given = [build.constant(choice, dtype) for choice, dtype in choices if choice is not None]
    require(len(given) == 1, "expected exactly one value")
    return given[0]


@converts("ConstantOfShape")
def constant_of_shape(shape: Node, *, value: Array | None = None) -> Node:
    fill = np.zeros((), FLOAT32) if value is None else value.reshape(())
    return build.filled(tuple(integers_of(shape)), fill, fill.dtype)


@converts("Shape")
def shape(data: Node, *, start: int = 0, end: int | None = None) -> Node:
    return build.constant(data.shape[start:end], INT64)


@converts("Size")
def size(data: Node) -> Node:
    return build.constant(data.type.size, INT64)


@converts("Range")
def range_(start: Node, limit: Node, delta: Node, *, stash_type: int = 1) -> Node:
    first, last, step = map(scalar_of, (start, limit, delta))
    require(step != 0, "the step is zero")
    return build.constant(first + step * np.arange(max(math.ceil((last - first) / step), 0)), start.dtype)


@converts("EyeLike", takes_halves=True)
def eye_like(like: Node, *, dtype: int = 0, k: int = 0) -> Node:
    rows, columns = like.shape
    return build.constant(np.eye(rows, columns, k), element_dtype(dtype) if dtype else like.dtype)


@converts("NonZero")
def non_zero(data: Node) -> Node:
    """Older exporters spell `arange` as the non-zeros of a constant."""
    if not data.is_known:
        raise UnsupportedError("the shape of its result depends on data")
    return build.constant(np.argwhere(value_of(data)).T, INT64)
