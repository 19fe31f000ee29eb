"""Convolutions and pools. The IR's are channels-last and unpadded, so each gets a transpose and a pad around it."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compiler.errors import UnsupportedError
from compiler.frontend.ops.elementwise import power
from compiler.frontend.ops.norms import per_channel
from compiler.frontend.registry import converts
from compiler.ir import build
from compiler.ir.contractions import Conv, Pool, Window
from compiler.ir.functions import neutral_element
from compiler.ir.graph import Array, Node, Shape, require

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


def make_window(x: Node, size: Shape | list[int], strides: Integers, dilations: Integers) -> Window:
    ones = (1,) * (x.rank - 2)
    window = Window(tuple(size), tuple(strides or ones), tuple(dilations or ones))
    for values in window.size, window.strides, window.dilations:
        require(
            len(values) == len(ones) > 0 and min(values) > 0, f"{list(values)} is no valid window setting for {x.type}"
        )
    return window


def check_auto_pad(x: Node, auto_pad: str, pads: Integers) -> list[int]:
    """Gives the explicit padding: all starts, then all ends."""
    require(auto_pad in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"unknown auto_pad {auto_pad!r}")
    pads = pads if pads and auto_pad == "NOTSET" else [0] * (2 * (x.rank - 2))
    require(len(pads) == 2 * (x.rank - 2) and min(pads) >= 0, f"{pads} is no valid padding for {x.type}")
    return pads


def _paddings(x: Node, window: Window, auto_pad: str, pads: Integers, ceil_mode: int = 0) -> list[_Padding]:
    rank, pads = len(window.size), check_auto_pad(x, auto_pad, pads)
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
    require(x.dtype == weights.dtype, f"the input is {x.dtype} and the weights are {weights.dtype}")
    require(group > 0 and weights.type.size > 0, "the group count must be positive, and the weights not empty")
    window = make_window(x, kernel_shape or weights.shape[2:], strides, dilations)
    image = _padded_image(x, _paddings(x, window, auto_pad, pads), 0)
    taps_first = build.transpose(weights, (*range(2, weights.rank), 1, 0))
    result = channels_first(build.apply(Conv(window, group), image, taps_first))
    return build.add(result, per_channel(bias, result)) if bias else result


def _pool(
    function: str,
    x: Node,
    *,
    kernel_shape: list[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Integers = None,
    pads: Integers = None,
    strides: Integers = None,
) -> tuple[Node, Window, list[_Padding]]:
    window = make_window(x, kernel_shape, strides, dilations)
    paddings = _paddings(x, window, auto_pad, pads, ceil_mode)
    image = _padded_image(x, paddings, neutral_element(function, x.dtype))
    return channels_first(build.apply(Pool(window, function), image)), window, paddings


@converts("MaxPool", passes_on=_pool)
def max_pool(x: Node, *, storage_order: int = 0, **rest: Any) -> Node:
    # `storage_order` only concerns the second output, which is refused.
    return _pool("max", x, **rest)[0]


@converts("AveragePool", passes_on=_pool)
def average_pool(x: Node, *, count_include_pad: int = 0, **rest: Any) -> Node:
    sums, window, paddings = _pool("add", x, **rest)
    overhangs = zip(paddings, window.dilations, strict=True)
    if count_include_pad and any(padding.overhang and dilation > 1 for padding, dilation in overhangs):
        raise UnsupportedError("ONNX and ONNX Runtime disagree on how a dilated window past the padding is counted")
    counts = reduce(np.multiply.outer, _taps_counted(x, window, paddings, bool(count_include_pad)))
    counts = counts.flat[0] if counts.min() == counts.max() else counts
    return build.div(sums, build.constant(np.maximum(counts, 1), x.dtype))


@converts("LpPool", passes_on=_pool)
def lp_pool(x: Node, *, p: int = 2, **rest: Any) -> Node:
    return power(_pool("add", power(build.call("abs", x), build.constant(p)), **rest)[0], build.constant(1 / p))


@converts("LRN")
def local_response_norm(x: Node, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Node:
    image, channels = channels_last(x), x.shape[1]
    # Farther neighbours than these would all be padding.
    before, after = ([0] * (x.rank - 1) + [min(count, channels)] for count in ((size - 1) // 2, size // 2))
    require(size > 0, "the size must be positive")
    squares = build.pad(build.mul(image, image), before, after, 0)
    shifts = range(before[-1] + 1 + after[-1])
    sums = reduce(build.add, (build.take(squares, x.rank - 1, range(at, at + channels)) for at in shifts))
    base = build.add(build.mul(sums, alpha / size), bias)
    return channels_first(build.mul(image, build.call("exp", build.mul(build.call("log", base), -beta))))


def _taps_counted(x: Node, window: Window, paddings: list[_Padding], include_pad: bool) -> list[Array]:
    """For each axis, how many of the window's taps count at each position."""
    counts = []
    for axis, padding in enumerate(paddings):
        counted = np.pad(np.ones(x.shape[2 + axis]), (padding.before, padding.after), constant_values=include_pad)
        line = Window(*((values[axis],) for values in (window.size, window.strides, window.dilations)))
        counts.append(line.patches(np.pad(counted, (0, padding.overhang)).reshape(1, -1, 1)).sum(axis=-1).ravel())
    return counts
