"""Builds a Winograd conv around the GEMM of its transformed tiles."""

from dataclasses import replace

import numpy as np

from compiler.ir.contractions import Conv
from compiler.ir.graph import FLOAT32, Array
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.ir.weight_structure import dense_scales
from compiler.kernels.buffers import Buffer, BufferView, constant_buffer
from compiler.kernels.gemm.lower import GemmProblem, lower_gemm
from compiler.kernels.gemm.method import Layer
from compiler.kernels.gemm.spec import GemmOperands
from compiler.kernels.kernel import Launch, Lowering, layouts_of, odd_lines, round_up
from compiler.kernels.knobs import Decision
from compiler.kernels.winograd.kernel import WinogradConv
from compiler.kernels.winograd.schedule import WinogradSchedule, choose_winograd, target_for


def lower_winograd(
    op: Conv, problem: GemmProblem, direct: Layer, lowering: Lowering, decision: Decision
) -> Launch | None:
    """`problem` has the conv's own operands. None if it cannot be done this way, or is quicker as `direct`."""
    views, weights, window, knobs = problem.views, problem.weights, op.window, decision.knobs
    image = views.left
    is_plain = len(window.size) == 2 and max(window.dilations) == 1 and max(window.size) > 1
    has_pixels = image.layout.dtype == FLOAT32 and image.layout.strides[-1] == 1
    if weights is None or not (is_plain and has_pixels and "winograd" in lowering.enabled):
        return None
    if op.groups > 1 and weights.shape[-1] // op.groups % lowering.target.lanes:
        return None
    schedule = choose_winograd(op, views.result.layout.shape, direct, lowering, knobs)
    if schedule is None:
        return None
    channel_scales = lowering.once((views.right, op.groups, "scales"), lambda: _channel_scales(weights, op.groups))
    if channel_scales is None:
        return None
    transformed = lowering.once(
        (views.right, op.groups, schedule.transforms, schedule.parts),
        lambda: _transformed(weights, op.groups, schedule),
    )
    parts, positions, groups, channels, filters = transformed.layout.shape

    def tiles(width: int) -> BufferView:
        pitch = round_up(groups * width, 16)
        shape = (parts, positions, groups, schedule.block_tiles, width)
        return BufferView(
            Buffer(0), Layout(shape, (0, odd_lines(schedule.block_tiles * pitch), width, pitch, 1), FLOAT32)
        )

    inner = GemmOperands(tiles(channels), transformed, tiles(filters))
    serial = replace(lowering.serial, target=target_for(schedule.transforms, lowering.target))
    gemm, inner = lower_gemm(GemmProblem(inner, Program.identity(FLOAT32), transformed.buffer.contents), serial, knobs)
    own = [image, inner.right, *inner.scaling, channel_scales, views.right, *views.epilogue_inputs, views.result]
    return Launch(WinogradConv(layouts_of(own), schedule.transforms, gemm, problem.epilogue), own, decision)


def _channel_scales(weights: Array, groups: int) -> BufferView | None:
    """How much each channel counts in its group. None for weights with a structure that the transforms would blur."""
    *_, channels, count = weights.shape
    scales = dense_scales(weights.reshape(-1, channels, groups, count // groups).transpose(2, 0, 1, 3))
    return constant_buffer(scales.rows.ravel()) if scales else None


def _transformed(weights: Array, groups: int, schedule: WinogradSchedule) -> BufferView:
    """[parts, positions, groups, channels, filters]."""
    (down, across), (*_, channels, count) = schedule.transforms, weights.shape
    matrix = np.kron(down.of_weights, across.of_weights).astype(FLOAT32)
    transformed = matrix @ weights.astype(FLOAT32, copy=False).reshape(-1, channels * count)
    return constant_buffer(
        transformed.reshape(len(matrix), channels, schedule.parts, groups, -1).transpose(2, 0, 3, 1, 4)
    )
