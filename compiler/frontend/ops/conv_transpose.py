"""A transposed conv is ordinary convs that compute each phase of the stride as filters of their own, interleaved.

No inserted zero is multiplied by a value that could be infinite, as that would give NaN.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import groupby, product

import numpy as np

from compiler.frontend.ops.norms import per_channel
from compiler.frontend.ops.shapes import pad_or_crop
from compiler.frontend.ops.windows import Integers, channels_first, channels_last, check_auto_pad, make_window
from compiler.frontend.registry import converts
from compiler.ir import build
from compiler.ir.contractions import Conv, Window
from compiler.ir.evaluate import known_value
from compiler.ir.graph import Node, require


def _phase_filters(weights: Node, window: Window, groups: int) -> Node:
    """[C, M / groups, kernel...] as [taps..., C / groups, groups, phases..., M / groups], with zeros in the gaps."""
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
    return build.transpose(weights, (*tap_axes, 1, 0, *phase_axes, 2))


def _runs_of_phases(window: Window, axis: int) -> list[tuple[range, range]]:
    """Neighbouring phases that have their weights at the same taps, and those taps."""
    stride, span, dilation = window.strides[axis], window.spans[axis], window.dilations[axis]
    count, step = -(-span // stride), dilation // math.gcd(stride, dilation)

    def taps_of(phase: int) -> range:
        taps = [count - 1 - at // stride for at in range(phase, span, stride) if at % dilation == 0]
        return range(taps[-1], taps[0] + 1, step) if taps else range(0)

    runs = ((list(phases), taps) for taps, phases in groupby(range(stride), taps_of))
    return [(range(phases[0], phases[-1] + 1), taps) for phases, taps in runs]


def _convolve(image: Node, filters: Node, taps: Sequence[range], is_finite: bool) -> Node:
    """By these taps of `_phase_filters`, wherever any tap reaches: [N, positions..., groups, phases..., M]."""
    rank, columns = len(taps), filters.shape[len(taps) + 1 :]
    halo = [count - 1 for count in filters.shape[:rank]]
    shape = (image.shape[0], *map(sum, zip(image.shape[1:-1], halo, strict=True)), *columns)
    if not all(taps):
        return build.filled(shape, 0, image.dtype)

    def conv(source: Node, chosen: Sequence[range]) -> Node:
        weights = build.take_operand(filters, chosen)
        window = Window(weights.shape[:rank], (1,) * rank, tuple(axis.step for axis in chosen))
        return build.apply(Conv(window, columns[0]), source, build.merge_axes(weights, range(rank + 1, weights.rank)))

    def padded(source: Node, chosen: Sequence[range]) -> Node:
        before = [most - axis[0] for most, axis in zip(halo, chosen, strict=True)]
        return build.pad(source, [0, *before, 0], [0, *(axis[-1] for axis in chosen), 0], 0)

    if is_finite:
        return build.reshape(conv(padded(image, taps), taps), shape)
    singles = ([range(at, at + 1) for at in tap] for tap in product(*taps))
    return build.reshape(reduce(build.add, (padded(conv(image, tap), tap) for tap in singles)), shape)


def _all_phases(image: Node, filters: Node, window: Window, is_finite: bool, taps: Sequence[range] = ()) -> Node:
    """`taps` are those of the axes whose phases have been chosen."""
    rank, axis = len(window.size), len(taps)
    if axis == rank:
        return _convolve(image, filters, taps, is_finite)
    parts = [
        _all_phases(image, build.take(filters, rank + 2 + axis, phases), window, is_finite, [*taps, chosen])
        for phases, chosen in _runs_of_phases(window, axis)
    ]
    return build.concat(parts, rank + 2 + axis)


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
    is_finite = weights.is_known and bool(np.isfinite(known_value(weights)).all())
    phases = _all_phases(channels_last(x), _phase_filters(weights, window, group), window, is_finite)
    batch, *positions = phases.shape[: 1 + rank]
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
