"""A transposed conv is an ordinary conv that computes each phase of the stride as filters of its own, interleaved."""

import math

from compiler.frontend.ops.norms import per_channel
from compiler.frontend.ops.shapes import pad_or_crop
from compiler.frontend.ops.windows import Integers, channels_first, channels_last, check_auto_pad, make_window
from compiler.frontend.registry import converts
from compiler.ir import build
from compiler.ir.contractions import Conv, Window
from compiler.ir.graph import Node, require


def _phase_filters(weights: Node, window: Window, groups: int) -> Node:
    """[C, M / groups, kernel...] as [taps..., C / groups, groups * phases * M / groups]."""
    channels, filters, *kernel = weights.shape
    rank = len(kernel)
    weights = build.reshape(weights, (channels, filters, *(extent for size in kernel for extent in (size, 1))))
    gaps = [0, 0, *(extent for dilation in window.dilations for extent in (0, dilation - 1))]
    dilated = [size * dilation for size, dilation in zip(kernel, window.dilations, strict=True)]
    weights = build.reshape(build.pad(weights, [0] * len(gaps), gaps, 0), (channels, filters, *dilated))
    taps = [-(-span // stride) for span, stride in zip(window.spans, window.strides, strict=True)]
    missing = [count * stride - size for count, stride, size in zip(taps, window.strides, dilated, strict=True)]
    weights = pad_or_crop(weights, [0] * weights.rank, [0, 0, *missing], 0)
    by_phase = (extent for pair in zip(taps, window.strides, strict=True) for extent in pair)
    weights = build.reshape(weights, (groups, channels // groups, filters, *by_phase))
    tap_axes, phase_axes = range(3, 3 + 2 * rank, 2), range(4, 4 + 2 * rank, 2)
    for axis in tap_axes:
        weights = build.take(weights, axis, range(weights.shape[axis])[::-1])
    weights = build.transpose(weights, (*tap_axes, 1, 0, *phase_axes, 2))
    return build.reshape(weights, (*taps, channels // groups, groups * math.prod(window.strides) * filters))


@converts("ConvTranspose")
def conv_transpose(
    x: Node,
    weights: Node,
    bias: Node | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Integers = None,
    group: int = 1,
    kernel_shape: Integers = None,
    output_padding: Integers = None,
    output_shape: Integers = None,
    pads: Integers = None,
    strides: Integers = None,
) -> Node:
    rank, window = x.rank - 2, make_window(x, kernel_shape or weights.shape[2:], strides, dilations)
    require(window.size == weights.shape[2:] and group > 0, "the weights do not fit the attributes")
    filters = _phase_filters(weights, window, group)
    halo = [0, *(taps - 1 for taps in filters.shape[:rank]), 0]
    plain = Window(filters.shape[:rank], (1,) * rank, (1,) * rank)
    phases = build.apply(Conv(plain, group), build.pad(channels_last(x), halo, halo, 0), filters)
    batch, *positions, _ = phases.shape
    phases = build.reshape(phases, (batch, *positions, group, *window.strides, weights.shape[1]))
    interleaved = (axis for at in range(rank) for axis in (1 + at, rank + 2 + at))
    sizes = [count * stride for count, stride in zip(positions, window.strides, strict=True)]
    full = build.reshape(
        build.transpose(phases, (0, *interleaved, rank + 1, 2 * rank + 2)), (batch, *sizes, group * weights.shape[1])
    )

    pads = check_auto_pad(x, auto_pad, pads)
    before, after = [0] * x.rank, [0] * x.rank
    for axis, extra in enumerate(output_padding or [0] * rank):
        stride, extent = window.strides[axis], x.shape[2 + axis]
        natural = stride * (extent - 1) + extra + window.spans[axis]
        start, length = pads[axis], natural - pads[axis] - pads[rank + axis]
        if output_shape or auto_pad.startswith("SAME"):
            length = output_shape[axis - rank] if output_shape else min(extent * stride, natural)
            start = (max(natural - length, 0) + (auto_pad != "SAME_UPPER")) // 2
        before[1 + axis], after[1 + axis] = -start, start + length - sizes[axis]
    result = channels_first(pad_or_crop(full, before, after, 0))
    return build.add(result, per_channel(bias, result)) if bias else result
