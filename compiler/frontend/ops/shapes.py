"""Ops that rearrange a tensor."""

import math
from itertools import accumulate, pairwise

import numpy as np

from compiler.errors import UnsupportedError
from compiler.frontend.registry import converts, distinct_axes, integers, integers_of, one_axis, scalar_of
from compiler.ir import build
from compiler.ir.graph import Node, require


@converts("Reshape")
def reshape(data: Node, shape: Node, *, allowzero: int = 0) -> Node:
    extents = [
        data.shape[axis] if extent == 0 and not allowzero else extent for axis, extent in enumerate(integers_of(shape))
    ]
    if extents.count(-1) == 1 and 0 not in extents:
        extents[extents.index(-1)] = data.type.size // -math.prod(extents)
    return build.reshape(data, extents)


@converts("Flatten")
def flatten(data: Node, *, axis: int = 1) -> Node:
    require(abs(axis) <= data.rank, f"axis {axis} is out of range for rank {data.rank}")
    return build.reshape(data, (math.prod(data.shape[:axis]), math.prod(data.shape[axis:])))


def drop_axes(data: Node, axes: list[int]) -> Node:
    return build.reshape(data, (extent for axis, extent in enumerate(data.shape) if axis not in axes))


@converts("Squeeze")
def squeeze(data: Node, axes_input: Node | None = None, *, axes: list[int] | None = None) -> Node:
    axes = integers(axes_input, axes) or [axis for axis, extent in enumerate(data.shape) if extent == 1]
    return drop_axes(data, distinct_axes(axes, data.rank))


@converts("Unsqueeze")
def unsqueeze(data: Node, axes_input: Node | None = None, *, axes: list[int] | None = None) -> Node:
    axes = integers(axes_input, axes) or []
    shape = list(data.shape)
    for axis in sorted(distinct_axes(axes, data.rank + len(axes))):
        shape.insert(axis, 1)
    return build.reshape(data, shape)


@converts("Transpose")
def transpose(data: Node, *, perm: list[int] | None = None) -> Node:
    return build.transpose(data, reversed(range(data.rank)) if perm is None else perm)


@converts("Expand")
def expand(data: Node, shape: Node) -> Node:
    return build.broadcast(data, np.broadcast_shapes(data.shape, tuple(integers_of(shape))))


@converts("Concat")
def concat(*pieces: Node, axis: int) -> Node:
    return build.concat(pieces, one_axis(axis, pieces[0].rank))


@converts("Split")
def split(
    data: Node,
    sizes: Node | None = None,
    *,
    outputs: int,
    axis: int = 0,
    split: list[int] | None = None,
    num_outputs: int = 0,
) -> list[Node]:
    axis = one_axis(axis, data.rank)
    total = data.shape[axis]
    share = -(-total // (num_outputs or outputs))
    extents = integers(sizes, split) or [len(range(total)[part * share :][:share]) for part in range(outputs)]
    fits = sum(extents) == total and min(extents) >= 0 and len(extents) == outputs
    require(fits, f"cannot split {total} into {outputs} parts of {extents}")
    return [build.narrow(data, axis, range(*ends)) for ends in pairwise(accumulate(extents, initial=0))]


@converts("Slice")
def slice_(
    data: Node,
    starts_input: Node | None = None,
    ends_input: Node | None = None,
    axes_input: Node | None = None,
    steps: Node | None = None,
    *,
    starts: list[int] | None = None,
    ends: list[int] | None = None,
    axes: list[int] | None = None,
) -> Node:
    starts, ends = integers(starts_input, starts) or [], integers(ends_input, ends) or []
    axes = distinct_axes(integers(axes_input, axes) or range(len(starts)), data.rank)
    for axis, start, end, step in zip(axes, starts, ends, integers(steps) or [1] * len(starts), strict=True):
        extent = data.shape[axis]
        # Unlike Python, ONNX clamps a start before the first element to it, even when stepping backwards.
        data = build.narrow(data, axis, range(extent)[max(start, -extent) : end : step])
    return data


@converts("Pad")
def pad(
    data: Node,
    pads_input: Node | None = None,
    fill: Node | None = None,
    axes: Node | None = None,
    *,
    mode: str = "constant",
    pads: list[int] | None = None,
    value: float = 0.0,
) -> Node:
    if mode != "constant":
        raise UnsupportedError(f"the mode {mode!r} is not supported")
    pads = integers(pads_input, pads) or []
    padded_axes = distinct_axes(integers(axes) or range(data.rank), data.rank)
    before, after = [0] * data.rank, [0] * data.rank
    for axis, start, end in zip(padded_axes, pads[: len(padded_axes)], pads[len(padded_axes) :], strict=True):
        before[axis], after[axis] = start, end
    padded = build.pad(
        data, [max(n, 0) for n in before], [max(n, 0) for n in after], scalar_of(fill) if fill else value
    )
    for axis in padded_axes:  # negative pads crop
        padded = build.narrow(padded, axis, range(max(-before[axis], 0), padded.shape[axis] + min(after[axis], 0)))
    return padded
