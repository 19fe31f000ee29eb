"""Builds a Winograd conv around the contraction of its transformed tiles."""

from dataclasses import replace

import numpy as np

from compiler.ir.contractions import Conv
from compiler.ir.graph import FLOAT32, Array
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.ir.weight_structure import dense_scales
from compiler.kernels.contraction import Contraction
from compiler.kernels.contractor import Contractor, Operands
from compiler.kernels.kernel import Launch, layouts_of, odd_lines, round_up
from compiler.kernels.knobs import Knobs
from compiler.kernels.storage import Buffer, Place, constant_storage
from compiler.kernels.winograd import WinogradConv
from compiler.kernels.winograd_schedule import WinogradSchedule, choose_winograd, target_for


def winograd_launch(op: Conv, operands: Operands, contractor: Contractor, knobs: Knobs) -> Launch | None:
    """None if the conv cannot be done this way, or is quicker done directly."""
    image, weights, window = operands.left, operands.weights, op.window
    is_plain = len(window.size) == 2 and max(window.dilations) == 1 and max(window.size) > 1
    has_pixels = image.layout.dtype == FLOAT32 and image.layout.strides[-1] == 1
    if weights is None or not (is_plain and has_pixels and "winograd" in contractor.enabled):
        return None
    if op.groups > 1 and weights.shape[-1] // op.groups % contractor.target.lanes:
        return None
    result = operands.outer[-1].layout.shape
    schedule = choose_winograd(op, result, weights.shape[-2], contractor.target, contractor.threads, knobs)
    if schedule is None:
        return None
    channel_scales = contractor.once((operands.right, op.groups, "scales"), lambda: _channel_scales(weights, op.groups))
    if channel_scales is None:
        return None
    transformed = contractor.once(
        (operands.right, op.groups, schedule.transforms, schedule.parts),
        lambda: _transformed(weights, op.groups, schedule),
    )
    parts, positions, groups, channels, filters = transformed.layout.shape

    def tiles(width: int) -> Place:
        pitch = round_up(groups * width, 16)
        shape = (parts, positions, groups, schedule.block_tiles, width)
        return Place(Buffer(0), Layout(shape, (0, odd_lines(schedule.block_tiles * pitch), width, pitch, 1), FLOAT32))

    inner = Operands(
        tiles(channels), transformed, transformed.buffer.contents, [tiles(filters)], Program.identity(FLOAT32)
    )
    serial = replace(contractor.serial, target=target_for(schedule.transforms, contractor.target))
    products = serial.contract(inner, knobs)
    assert isinstance(products.kernel, Contraction)
    places = [image, *products.places[1:-1], channel_scales, operands.right, *operands.outer]
    return Launch(WinogradConv(layouts_of(places), schedule.transforms, products.kernel, operands.epilogue), places)


def _channel_scales(weights: Array, groups: int) -> Place | None:
    """How much each channel counts in its group. None for weights with a structure that the transforms would blur."""
    *_, channels, count = weights.shape
    scales = dense_scales(weights.reshape(-1, channels, groups, count // groups).transpose(2, 0, 1, 3))
    return constant_storage(scales.depth.ravel()) if scales else None


def _transformed(weights: Array, groups: int, schedule: WinogradSchedule) -> Place:
    """[parts, positions, groups, channels, filters]."""
    (down, across), (*_, channels, count) = schedule.transforms, weights.shape
    matrix = np.kron(down.of_weights, across.of_weights).astype(FLOAT32)
    transformed = matrix @ weights.astype(FLOAT32, copy=False).reshape(-1, channels * count)
    return constant_storage(
        transformed.reshape(len(matrix), channels, schedule.parts, groups, -1).transpose(2, 0, 3, 1, 4)
    )
