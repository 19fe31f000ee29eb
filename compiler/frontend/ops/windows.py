"""Convolutions and pools. The IR's are channels-last and unpadded, so each gets a transpose and a pad around it."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from compiler.frontend.ops.linear import require_float32
from compiler.frontend.ops.norms import per_channel
from compiler.frontend.registry import converts
from compiler.ir import build
from compiler.ir.graph import Array, Node, Shape, require
from compiler.ir.ops import Conv, Pool, Window
from compiler.ir.program import neutral_element

Integers = list[int] | None


def channels_last(x: Node) -> Node:
    return build.transpose(x, (0, *range(2, x.rank), 1))


def channels_first(x: Node) -> Node:
    return build.transpose(x, (0, x.rank - 1, *range(1, x.rank - 1)))


@dataclass(frozen=True)
class _Padding:
    before: int
    after: int
    overhang: int  # what `ceil_mode` adds past the declared padding


def _window(x: Node, size: Shape | list[int], strides: Integers, dilations: Integers) -> Window:
    ones = (1,) * (x.rank - 2)
    window = Window(tuple(size), tuple(strides or ones), tuple(dilations or ones))
    for values in window.size, window.strides, window.dilations:
        require(
            len(values) == len(ones) > 0 and min(values) > 0, f"{list(values)} is no valid window setting for {x.type}"
        )
    return window


def _paddings(x: Node, window: Window, auto_pad: str, pads: Integers, ceil_mode: int = 0) -> list[_Padding]:
    rank = len(window.size)
    require(auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"unknown auto_pad {auto_pad!r}")
    pads = pads if pads and auto_pad == "NOTSET" else [0] * (2 * rank)
    require(len(pads) == 2 * rank and min(pads) >= 0, f"{pads} is no valid padding for {x.type}")
    paddings = []
    for extent, span, stride, before, after in zip(
        x.shape[2:], window.spans, window.strides, pads, pads[rank:], strict=False
    ):
        if auto_pad.startswith("SAME"):
            needed = max((extent - 1) // stride * stride + span - extent, 0)
            before = needed // 2 if auto_pad == "SAME_UPPER" else needed - needed // 2
            after = needed - before
        overhang = (span - before - extent - after) % stride if ceil_mode else 0
        starts_in_padding = after + overhang >= span
        paddings.append(_Padding(before, after, 0 if starts_in_padding else overhang))
    return paddings


def _padded_image(x: Node, paddings: list[_Padding], value: ArrayLike) -> Node:
    before, after = [padding.before for padding in paddings], [padding.after + padding.overhang for padding in paddings]
    return build.pad(channels_last(x), [0, *before, 0], [0, *after, 0], value)


@converts("Conv")
def conv(
    x: Node,
    weights: Node,
    bias: Node | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Integers = None,
    group: int = 1,
    kernel_shape: Integers = None,
    pads: Integers = None,
    strides: Integers = None,
) -> Node:
    require_float32(x)
    require(group > 0, "the group count must be positive")
    window = _window(x, kernel_shape or weights.shape[2:], strides, dilations)
    image = _padded_image(x, _paddings(x, window, auto_pad, pads), 0)
    taps_first = build.transpose(weights, (*range(2, weights.rank), 1, 0))
    result = channels_first(build.apply(Conv(window, group), image, taps_first))
    return build.add(result, per_channel(bias, result)) if bias else result


@converts("MaxPool")
def max_pool(
    x: Node,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Integers = None,
    pads: Integers = None,
    storage_order: int = 0,  # only concerns the indices output, which is refused
    strides: Integers = None,
) -> Node:
    window = _window(x, kernel_shape, strides, dilations)
    image = _padded_image(x, _paddings(x, window, auto_pad, pads, ceil_mode), neutral_element("max", x.dtype))
    return channels_first(build.apply(Pool(window, "max"), image))


@converts("AveragePool")
def average_pool(
    x: Node,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Integers = None,
    pads: Integers = None,
    strides: Integers = None,
) -> Node:
    window = _window(x, kernel_shape, strides, dilations)
    paddings = _paddings(x, window, auto_pad, pads, ceil_mode)
    sums = build.apply(Pool(window, "add"), _padded_image(x, paddings, 0))
    counts = reduce(np.multiply.outer, _taps_counted(x, window, paddings, bool(count_include_pad)))
    counts = counts.flat[0] if counts.min() == counts.max() else counts[..., np.newaxis]
    return channels_first(build.mul(sums, build.constant(1 / np.maximum(counts, 1), x.dtype)))


def _taps_counted(x: Node, window: Window, paddings: list[_Padding], include_pad: bool) -> list[Array]:
    """For each axis, how many of the window's taps count at each position."""
    counts = []
    for axis, padding in enumerate(paddings):
        counted = np.pad(np.ones(x.shape[2 + axis]), (padding.before, padding.after), constant_values=include_pad)
        line = Window(*((values[axis],) for values in (window.size, window.strides, window.dilations)))
        counts.append(line.patches(np.pad(counted, (0, padding.overhang)).reshape(1, -1, 1)).sum(axis=-1).ravel())
    return counts
