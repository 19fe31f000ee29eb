"""Ops that look elements up by index. All become a `Gather` along one axis."""

import math
from collections.abc import Sequence

import numpy as np

from compiler.frontend.ops.shapes import drop_axes
from compiler.frontend.registry import converts, one_axis
from compiler.ir import build
from compiler.ir.build import add, call, mul
from compiler.ir.graph import INT64, Node, Shape, require
from compiler.ir.ops import Gather


@converts("Gather")
def gather(data: Node, indices: Node, *, axis: int = 0) -> Node:
    axis = one_axis(axis, data.rank)
    known = build.constant_value(indices)
    if known is not None and known.ndim == 0:
        index = range(data.shape[axis])[known.item()]
        return drop_axes(build.narrow(data, axis, range(index, index + 1)), [axis])
    return build.apply(Gather(axis), data, indices)


def _positions(shape: Shape, axis: int) -> Node:
    """Each element's own coordinate along `axis`."""
    return build.constant(np.arange(shape[axis]).reshape([-1 if at == axis else 1 for at in range(len(shape))]), INT64)


def _gather_at(data: Node, coordinates: Sequence[Node]) -> Node:
    """`data[coordinates]`. A coordinate outside its own axis must stay an error once they are flattened."""
    extents = data.shape[: len(coordinates)]
    flat, valid = build.constant(0, INT64), build.constant(True)
    for coordinate, extent in zip(coordinates, extents, strict=True):
        coordinate = build.cast(coordinate, INT64)
        valid = call(
            "and", valid, call("and", call("less_equal", -extent, coordinate), call("less", coordinate, extent))
        )
        flat = add(mul(flat, extent), call("where", call("less", coordinate, 0), add(coordinate, extent), coordinate))
    entries = math.prod(extents)
    return build.apply(
        Gather(0), build.reshape(data, (entries, *data.shape[len(extents) :])), call("where", valid, flat, entries)
    )


@converts("GatherND")
def gather_nd(data: Node, indices: Node, *, batch_dims: int = 0) -> Node:
    last = indices.rank - 1
    require(
        0 <= batch_dims <= last and batch_dims + indices.shape[last] <= data.rank, "the indices do not fit the data"
    )
    given = [drop_axes(build.narrow(indices, last, range(at, at + 1)), [last]) for at in range(indices.shape[last])]
    return _gather_at(data, [*(_positions(indices.shape[:last], axis) for axis in range(batch_dims)), *given])


@converts("GatherElements")
def gather_elements(data: Node, indices: Node, *, axis: int = 0) -> Node:
    require(data.rank == indices.rank, "the indices and the data differ in rank")
    axis = one_axis(axis, data.rank)
    return _gather_at(data, [indices if at == axis else _positions(indices.shape, at) for at in range(data.rank)])
