"""Ops that rearrange a tensor."""

import math
import typing
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from compiler.frontend.registry import converts, distinct_axes, integers, integers_of, one_axis
from compiler.ir import build
from compiler.ir.graph import FEW_CHANNELS, INT64, Array, Node, require
from compiler.ir.ops import Gather
from compiler.ir.views import Transpose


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
    return [build.take(data, axis, range(*ends)) for ends in pairwise(accumulate(extents, initial=0))]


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
        data = build.take(data, axis, range(extent)[max(start, -extent) : end : step])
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
    pads = integers(pads_input, pads) or []
    padded_axes = distinct_axes(integers(axes) or range(data.rank), data.rank)
    before, after = [0] * data.rank, [0] * data.rank
    for axis, start, end in zip(padded_axes, pads[: len(padded_axes)], pads[len(padded_axes) :], strict=True):
        before[axis], after[axis] = start, end
    if mode == "constant":
        return pad_or_crop(data, before, after, fill or value)
    require(mode in ("edge", "reflect", "wrap"), f"unknown mode {mode!r}")
    data = pad_or_crop(data, [min(count, 0) for count in before], [min(count, 0) for count in after], 0)
    for axis in padded_axes:
        length, counts = data.shape[axis], (max(before[axis], 0), max(after[axis], 0))
        sources = np.pad(np.arange(length), counts, typing.cast(Literal["edge", "reflect", "wrap"], mode))
        data = build.concat(
            [pick(data, axis, sources[: counts[0]]), data, pick(data, axis, sources[counts[0] + length :])], axis
        )
    return data


def pad_or_crop(data: Node, before: Sequence[int], after: Sequence[int], fill: Node | ArrayLike) -> Node:
    """Negative counts crop."""
    data = build.pad(data, [max(count, 0) for count in before], [max(count, 0) for count in after], fill)
    for axis in range(data.rank):
        data = build.take(data, axis, range(max(-before[axis], 0), data.shape[axis] + min(after[axis], 0)))
    return data


def pick(data: Node, axis: int, indices: Array) -> Node:
    """Constant indices along an axis. A slice or a repetition is only a view."""
    flat, length = indices.ravel(), data.shape[axis]
    repeats = len(flat) // max(length, 1)
    if indices.ndim == 1 and np.array_equal(flat, np.arange(length).repeat(repeats)):
        once = build.reshape(data, (*data.shape[: axis + 1], 1, *data.shape[axis + 1 :]))
        return build.merge_axes(
            build.broadcast(once, build.replaced(once.shape, axis + 1, repeats)), range(axis, axis + 2)
        )
    steps = set(np.diff(flat).tolist()) or {1}
    if indices.ndim == 1 and len(steps) == 1 and (step := steps.pop()):
        return build.take(data, axis, range(flat[0], flat[-1] + step, step))
    return build.apply(Gather(axis), data, build.constant(indices, INT64))


@converts("Tile")
def tile(data: Node, repeats: Node) -> Node:
    counts = list(zip(integers_of(repeats), data.shape, strict=True))
    spaced = build.reshape(data, (extent for size in data.shape for extent in (1, size)))
    return build.reshape(
        build.broadcast(spaced, tuple(extent for pair in counts for extent in pair)), map(math.prod, counts)
    )


def _block_order(mode: str) -> tuple[int, ...]:
    """From [N, block, block, C, H, W] (DCR) or [N, C, block, block, H, W] to [N, H, block, W, block, C]."""
    return {"DCR": (0, 4, 1, 5, 2, 3), "CRD": (0, 4, 2, 5, 3, 1)}[mode]


@converts("DepthToSpace")
def depth_to_space(data: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    batch, channels, height, width = data.shape
    depth = channels // blocksize**2
    cut = (blocksize, blocksize, depth) if mode == "DCR" else (depth, blocksize, blocksize)
    blocks = build.transpose(build.reshape(data, (batch, *cut, height, width)), _block_order(mode))
    size = height * blocksize, width * blocksize
    if depth < FEW_CHANNELS:
        return build.reshape(build.transpose(blocks, (0, 5, 1, 2, 3, 4)), (batch, depth, *size))
    return build.transpose(build.reshape(blocks, (batch, *size, depth)), (0, 3, 1, 2))


@converts("SpaceToDepth")
def space_to_depth(data: Node, *, blocksize: int, mode: str = "DCR") -> Node:
    batch, channels, height, width = data.shape
    height, width = height // blocksize, width // blocksize
    blocks = build.reshape(build.transpose(data, (0, 2, 3, 1)), (batch, height, blocksize, width, blocksize, channels))
    return build.reshape(
        build.transpose(blocks, Transpose(_block_order(mode)).inverse), (batch, channels * blocksize**2, height, width)
    )
