"""Turns a node, and the places of its operands, into a kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from compiler.ir.build import constant_value
from compiler.ir.graph import Array, Node, Op
from compiler.ir.layout import Layout
from compiler.ir.ops import Assemble, Conv, Fused, Gather, MatMul, Pointwise, Pool
from compiler.ir.program import Program
from compiler.ir.views import View
from compiler.kernels.contraction import Contraction, pack_weights
from compiler.kernels.contraction_schedule import Problem, choose_schedule
from compiler.kernels.copies import Copies
from compiler.kernels.gather import Lookup
from compiler.kernels.kernel import Kernel, ceil_div
from compiler.kernels.pointwise import PointwiseLoop
from compiler.kernels.stencil import Stencil
from compiler.kernels.storage import Place, constant_storage
from compiler.target import Target


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    places: Sequence[Place]  # one for each of the kernel's operands


def _anchor(op: Op) -> Op:
    return op.anchor if isinstance(op, Fused) else op


def _is_depthwise(node: Node) -> bool:
    op = _anchor(node.op)
    return isinstance(op, Conv) and 1 < op.groups == node.shape[-1] == node.inputs[0].shape[-1]


def can_read(node: Node, position: int, layout: Layout) -> bool:
    """Kernels take any strides, but an operand whose vectors are loaded many times is worth a copy."""
    op = _anchor(node.op)
    if isinstance(op, View):
        return op.look(layout) is not None
    if position == 0 and (isinstance(op, Pool) or _is_depthwise(node)):
        return layout.has_dense_rows
    if position == 1 and isinstance(op, Conv | MatMul) and constant_value(node.inputs[1]) is None:
        return layout.is_dense if isinstance(op, Conv) else layout.strides[-1] in (0, 1)
    return True


def _layouts(places: Sequence[Place]) -> tuple[Layout, ...]:
    return tuple(place.shape_only for place in places)


@dataclass(frozen=True)
class Selector:
    target: Target
    threads: int

    def select(self, node: Node, inputs: Sequence[Place], result: Place) -> Launch | None:
        """None if the node's value is already in its place."""
        op, arity, epilogue = node.op, len(inputs), Program.identity(node.dtype)
        if isinstance(op, Fused):
            arity, epilogue, op = op.arity, op.epilogue, op.anchor
        outer = [*(side.seen_as(side.layout.broadcast(node.shape)) for side in inputs[arity:]), result]
        match op:
            case Pointwise():
                return Launch(PointwiseLoop.over(_layouts([*inputs, result]), op.program, op.axes), [*inputs, result])
            case Assemble():
                return _assemble(op, inputs, result)
            case Gather():
                return _gather(op, inputs[0], inputs[1], result)
            case Pool() | Conv() if isinstance(op, Pool) or _is_depthwise(node):
                return _stencil(op, inputs[:arity], outer, epilogue)
            case Conv():
                return self._conv(op, inputs[0], inputs[1], constant_value(node.inputs[1]), outer, epilogue)
            case MatMul():
                return self._matmul(inputs[0], inputs[1], constant_value(node.inputs[1]), outer, epilogue)
        return None

    def _matmul(
        self, left: Place, right: Place, weights: Array | None, outer: list[Place], epilogue: Program
    ) -> Launch:
        shape = outer[-1].layout.shape
        # Leading axes over which the right operand does not change are just more rows.
        batch_rank = max((axis + 1 for axis, extent in enumerate(right.layout.shape[:-2]) if extent > 1), default=0)
        matrices = right.layout.pick([*range(batch_rank), -2, -1])
        left = left.seen_as(left.layout.broadcast((*shape[:-1], matrices.shape[-2])))
        weights = None if weights is None else weights.reshape(matrices.shape)
        return self._contract(left, right.seen_as(matrices), weights, outer, epilogue, row_elements=matrices.shape[-2])

    def _conv(
        self, op: Conv, image: Place, filters: Place, weights: Array | None, outer: list[Place], epilogue: Program
    ) -> Launch:
        def by_group(layout: Layout) -> Layout:
            *others, (channels, stride) = layout.axes
            return layout.with_axes(
                [(op.groups, stride * channels // op.groups), *others, (channels // op.groups, stride)]
            )

        *taps, channels, count = filters.layout.shape
        matrix = (math.prod(taps) * channels, count)
        if weights is None:
            filters = filters.seen_as(filters.layout.reshape(matrix))
        else:
            filters = filters.seen_as(Layout(matrix, (count, 1), weights.dtype))
            weights = weights.reshape(-1, op.groups, count // op.groups).swapaxes(0, 1)
        patches = image.seen_as(by_group(op.window.look(image.layout)))
        outer = [place.seen_as(by_group(place.layout)) for place in outer]
        row_elements = channels * math.prod(map(min, op.window.strides, op.window.size))
        return self._contract(
            patches, filters.seen_as(by_group(filters.layout)), weights, outer, epilogue, row_elements
        )

    def _contract(
        self, left: Place, right: Place, weights: Array | None, outer: list[Place], epilogue: Program, row_elements: int
    ) -> Launch:
        *batch, (depth, depth_stride), (columns, column_stride) = right.layout.axes
        shape = outer[-1].layout.shape
        batches, rows = math.prod(shape[: len(batch)]), math.prod(shape[len(batch) : -1])
        problem = Problem(batches, rows, depth, columns, row_elements * left.layout.dtype.itemsize, weights is not None)
        schedule = choose_schedule(problem, self.target, self.threads)
        width = schedule.tile_columns
        if weights is None:
            panels = [(ceil_div(columns, width), width * column_stride), (depth, depth_stride), (width, column_stride)]
            right = right.seen_as(right.layout.with_axes(batch + panels))
        else:
            right = constant_storage(pack_weights(weights, width))
        right = right.seen_as(right.layout.broadcast(shape[: len(batch)] + right.layout.shape[-3:]))
        places = [left, right, *outer]
        return Launch(Contraction(_layouts(places), epilogue, schedule), places)


def _stencil(op: Pool | Conv, inputs: Sequence[Place], outer: list[Place], epilogue: Program) -> Launch:
    image, *weights = inputs
    places = [image.seen_as(op.window.look(image.layout)), *weights, *outer]
    return Launch(
        Stencil(_layouts(places), op.function if isinstance(op, Pool) else "add", bool(weights), epilogue), places
    )


def _assemble(op: Assemble, pieces: Sequence[Place], result: Place) -> Launch | None:
    places: list[Place] = []
    for piece, corner in zip(pieces, op.corners, strict=True):
        destination = result.seen_as(result.layout.box(corner, piece.layout.shape))
        if piece != destination:
            places += [piece, destination]
    return Launch(Copies(_layouts(places)), places) if places else None


def _gather(op: Gather, table: Place, indices: Place, result: Place) -> Launch:
    before, (entries, entry_stride), after = (
        table.layout.axes[: op.axis],
        table.layout.axes[op.axis],
        table.layout.axes[op.axis + 1 :],
    )

    def still(axes: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(extent, 0) for extent, _ in axes]

    column = [] if after else [(1, 0)]
    places = [
        table.seen_as(table.layout.with_axes(before + still(indices.layout.axes) + after + column)),
        indices.seen_as(indices.layout.with_axes(still(before) + indices.layout.axes + still(after) + column)),
        result.seen_as(result.layout.with_axes(result.layout.axes + column)),
    ]
    return Launch(Lookup(_layouts(places), entries, entry_stride), places)
