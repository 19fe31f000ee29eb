"""Casts matmuls and convs as contractions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from compiler.ir.contractions import Conv
from compiler.ir.graph import Array
from compiler.ir.layout import Layout
from compiler.kernels.contractor import Contractor, Operands
from compiler.kernels.kernel import Launch
from compiler.kernels.knobs import Decision, Knobs, Task, Tuning
from compiler.kernels.select_winograd import winograd_launch
from compiler.kernels.storage import Place, constant_storage


def _as_matmul(operands: Operands) -> Operands:
    """From a `MatMul`'s own inputs."""
    shape, right = operands.outer[-1].layout.shape, operands.right
    # Leading axes over which the right operand does not change are just more rows.
    batch_rank = max((axis + 1 for axis, extent in enumerate(right.layout.shape[:-2]) if extent > 1), default=0)
    matrices = right.layout.pick([*range(batch_rank), -2, -1])
    left, *sides = (
        place.seen_as(place.layout.broadcast((*shape[:-1], matrices.shape[-2])))
        for place in (operands.left, *operands.sides)
    )
    return replace(
        operands,
        left=left,
        sides=sides,
        right=right.seen_as(matrices),
        weights=None if operands.weights is None else operands.weights.reshape(matrices.shape),
        sample_rows=math.gcd(operands.sample_rows, math.prod(shape[batch_rank:-1])),
    )


def _as_conv(op: Conv, operands: Operands, contractor: Contractor) -> Operands:
    """From a `Conv`'s own inputs. Its groups are the batch."""

    def by_group(layout: Layout) -> Layout:
        *others, (channels, stride) = layout.axes
        share = channels // op.groups
        return layout.with_axes([(op.groups, stride * share), *others, (share, stride)])

    def patches(places: Sequence[Place]) -> list[Place]:
        spread = (place.layout.broadcast(operands.left.layout.shape) for place in places)
        return [place.seen_as(by_group(op.window.look(layout))) for place, layout in zip(places, spread, strict=True)]

    filters, weights = operands.right, operands.weights
    *taps, channels, count = filters.layout.shape
    matrix = (math.prod(taps) * channels, count)
    if weights is None:
        filters = filters.seen_as(filters.layout.reshape(matrix))
    else:
        filters = filters.seen_as(Layout(matrix, (count, 1), weights.dtype))
        weights = weights.reshape(-1, op.groups, count // op.groups).swapaxes(0, 1)
    left, *sides = patches([operands.left, *operands.sides])
    right = filters.seen_as(by_group(filters.layout))
    if weights is not None and not sides and left.layout.strides[-2] == 1 and channels > 1:
        # In an image of planes, the neighbours in memory are along a line of the window, so the depth ends there.
        first = len(left.layout.shape) - len(taps) - 1
        left = left.seen_as(left.layout.pick([*range(first), -1, *range(first, first + len(taps))]))
        right, weights = contractor.once((right, _channels_first), partial(_channels_first, weights, channels))
    return replace(
        operands,
        left=left,
        sides=sides,
        right=right,
        weights=weights,
        outer=[place.seen_as(by_group(place.layout)) for place in operands.outer],
        sample_rows=math.gcd(operands.sample_rows, math.prod(operands.outer[-1].layout.shape[1:-1])),
        row_elements=channels * math.prod(map(min, op.window.strides, op.window.size)),
    )


def _channels_first(weights: Array, channels: int) -> tuple[Place, Array]:
    """[groups, taps * channels, filters] as [groups, channels * taps, filters], in a place of their own."""
    reordered = weights.reshape(len(weights), -1, channels, weights.shape[-1]).swapaxes(1, 2).reshape(weights.shape)
    return constant_storage(reordered), reordered


def _decision(family: str, form: str, operands: Operands, tuning: Tuning) -> Decision:
    right = "weights" if operands.weights is not None else "values"
    task = Task(family, f"{operands.left.layout.dtype} by {operands.right.layout.dtype} {right}{form}", operands.shape)
    return Decision(task, Knobs(tuning(task)))


def matmul_launch(operands: Operands, contractor: Contractor, tuning: Tuning) -> Launch:
    matrices = _as_matmul(operands)
    decision = _decision("matmul", "", matrices, tuning)
    return replace(contractor.contract(matrices, decision.knobs), decision=decision)


def conv_launch(op: Conv, operands: Operands, contractor: Contractor, tuning: Tuning) -> Launch:
    patches = _as_conv(op, operands, contractor)
    decision = _decision("conv", f", {op.window}", patches, tuning)
    launch = winograd_launch(op, operands, contractor, decision.knobs) or contractor.contract(patches, decision.knobs)
    return replace(launch, decision=decision)
