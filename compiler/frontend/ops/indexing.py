"""Ops that read or update elements by index. All become a `Gather` or a `Scatter` along one axis."""

import math
from collections.abc import Sequence

import numpy as np

from compiler.errors import UnsupportedError
from compiler.frontend.ops.shapes import drop_axes
from compiler.frontend.registry import converts, one_axis, scalar_of
from compiler.ir import build
from compiler.ir.build import add, call, mul, sub
from compiler.ir.graph import INT64, Node, Shape, require
from compiler.ir.ops import Gather, Scatter


@converts("Gather")
def gather(data: Node, indices: Node, *, axis: int = 0) -> Node:
    axis = one_axis(axis, data.rank)
    if indices.is_known and indices.rank == 0:
        index = scalar_of(indices)
        require(-data.shape[axis] <= index < data.shape[axis], "an index is out of range")
        return drop_axes(build.take(data, axis, range(data.shape[axis])[index:][:1]), [axis])
    return build.apply(Gather(axis), data, indices)


def positions(shape: Shape, axis: int) -> Node:
    """Each element's own coordinate along `axis`."""
    return build.constant(np.arange(shape[axis]).reshape(build.replaced((1,) * len(shape), axis, shape[axis])), INT64)


def _flat_index(data: Node, coordinates: Sequence[Node]) -> tuple[Node, Node]:
    """The data with these leading axes merged, and the index into it. A bad coordinate gives a bad index."""
    extents = data.shape[: len(coordinates)]
    flat, valid = build.constant(0, INT64), build.constant(True)
    for coordinate, extent in zip(coordinates, extents, strict=True):
        coordinate = build.cast(coordinate, INT64)
        valid = call(
            "and", valid, call("and", call("less_equal", -extent, coordinate), call("less", coordinate, extent))
        )
        flat = add(mul(flat, extent), call("where", call("less", coordinate, 0), add(coordinate, extent), coordinate))
    return build.merge_axes(data, range(len(extents))), call("where", valid, flat, math.prod(extents))


def _nd_coordinates(data: Node, indices: Node, batch_dims: int = 0) -> list[Node]:
    last = indices.rank - 1
    require(
        0 <= batch_dims <= last and 0 < indices.shape[last] <= data.rank - batch_dims, "the indices do not fit the data"
    )
    given = [drop_axes(build.take(indices, last, range(at, at + 1)), [last]) for at in range(indices.shape[last])]
    return [*(positions(indices.shape[:last], axis) for axis in range(batch_dims)), *given]


def _element_coordinates(data: Node, indices: Node, axis: int) -> list[Node]:
    require(data.rank == indices.rank, "the indices and the data differ in rank")
    axis = one_axis(axis, data.rank)
    return [indices if at == axis else positions(indices.shape, at) for at in range(data.rank)]


@converts("GatherND")
def gather_nd(data: Node, indices: Node, *, batch_dims: int = 0) -> Node:
    return build.apply(Gather(0), *_flat_index(data, _nd_coordinates(data, indices, batch_dims)))


@converts("GatherElements")
def gather_elements(data: Node, indices: Node, *, axis: int = 0) -> Node:
    return build.apply(Gather(0), *_flat_index(data, _element_coordinates(data, indices, axis)))


def _scatter(data: Node, coordinates: list[Node], updates: Node, reduction: str) -> Node:
    if reduction not in ("none", "add", "mul", "max", "min"):
        raise UnsupportedError(f"the reduction {reduction!r} is not supported")
    table, index = _flat_index(data, coordinates)
    require(updates.shape == index.shape + table.shape[1:], f"the updates {updates.type} do not fit the indices")
    if updates.type.size == 0:
        return data
    function = None if reduction == "none" else build.checked_function(reduction, data.dtype)
    count, width = index.type.size, math.prod(table.shape[1:])
    operands = (
        build.reshape(table, (table.shape[0], width)),
        build.reshape(index, (count,)),
        build.reshape(updates, (count, width)),
    )
    return build.reshape(build.apply(Scatter(function), *operands), data.shape)


@converts("ScatterND")
def scatter_nd(data: Node, indices: Node, updates: Node, *, reduction: str = "none") -> Node:
    return _scatter(data, _nd_coordinates(data, indices), updates, reduction)


@converts("ScatterElements", "Scatter")
def scatter_elements(data: Node, indices: Node, updates: Node, *, axis: int = 0, reduction: str = "none") -> Node:
    return _scatter(data, _element_coordinates(data, indices, axis), updates, reduction)


@converts("OneHot", takes_halves=True)
def one_hot(indices: Node, depth: Node, values: Node, *, opset: int, axis: int = -1) -> Node:
    axis, classes = one_axis(axis, indices.rank + 1), int(scalar_of(depth))
    indices = build.reshape(build.cast(indices, INT64), (*indices.shape[:axis], 1, *indices.shape[axis:]))
    indices = call("where", call("less", indices, 0), add(indices, classes), indices) if opset >= 11 else indices
    is_hot = call("equal", indices, positions(build.replaced(indices.shape, axis, classes), axis))
    return gather(values, build.cast(is_hot, INT64))


@converts("Trilu")
def trilu(x: Node, k: Node | None = None, *, upper: int = 1) -> Node:
    diagonal = sub(positions(x.shape, x.rank - 1), positions(x.shape, x.rank - 2))
    ends = (build.reshape(k, ()) if k else 0, diagonal)
    return call("where", call("less_equal", *(ends if upper else ends[::-1])), x, 0)


@converts("ReverseSequence")
def reverse_sequence(x: Node, lengths: Node, *, batch_axis: int = 1, time_axis: int = 0) -> Node:
    time = positions(x.shape, time_axis)
    lengths = build.reshape(lengths, positions(x.shape, batch_axis).shape)
    source = call("where", call("less", time, lengths), sub(sub(lengths, 1), time), time)
    return gather_elements(x, build.broadcast(source, x.shape), axis=time_axis)
