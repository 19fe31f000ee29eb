"""Casts matmuls, convs and attention as contractions."""

import math
from collections.abc import Hashable, Sequence

from compiler.ir.contractions import Conv
from compiler.ir.fused import Attention
from compiler.ir.graph import FLOAT32, Array
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.attention import BlockedAttention, Stages
from compiler.kernels.contraction import Contraction
from compiler.kernels.contraction_schedule import Problem, choose_schedule
from compiler.kernels.kernel import Launch, ceil_div, layouts_of, round_up
from compiler.kernels.pointwise import PointwiseLoop
from compiler.kernels.products import pack_panels, products_for
from compiler.kernels.storage import Buffer, Place, constant_storage
from compiler.target import Target

_TILE_ROWS = 6  # of the best tile on every target, which a block of queries should hold a whole number of
_MOST_QUERIES = 72


class ContractionSelector:
    """`outer` is the epilogue's other arguments and then the result. `weights` is the right operand, if constant."""

    def __init__(self, target: Target, threads: int) -> None:
        self._target, self._threads = target, threads
        self._packed: dict[Hashable, Place] = {}  # a recurrent cell uses the same weights at every step

    def matmul(self, left: Place, right: Place, weights: Array | None, outer: list[Place], epilogue: Program) -> Launch:
        shape = outer[-1].layout.shape
        # Leading axes over which the right operand does not change are just more rows.
        batch_rank = max((axis + 1 for axis, extent in enumerate(right.layout.shape[:-2]) if extent > 1), default=0)
        matrices = right.layout.pick([*range(batch_rank), -2, -1])
        left = left.seen_as(left.layout.broadcast((*shape[:-1], matrices.shape[-2])))
        weights = None if weights is None else weights.reshape(matrices.shape)
        return self._contract(left, right.seen_as(matrices), weights, outer, epilogue, row_elements=matrices.shape[-2])

    def conv(
        self, op: Conv, image: Place, filters: Place, weights: Array | None, outer: list[Place], epilogue: Program
    ) -> Launch:
        def by_group(layout: Layout) -> Layout:
            *others, (channels, stride) = layout.axes
            share = channels // op.groups
            return layout.with_axes([(op.groups, stride * share), *others, (share, stride)])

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

    def attention(self, op: Attention, inputs: Sequence[Place], result: Place) -> Launch:
        *heads, rows, _ = result.layout.shape
        places = [
            place.seen_as(place.layout.broadcast((*heads, *place.layout.shape[-2:]))) for place in (*inputs, result)
        ]
        columns = inputs[1].layout.shape[-1]
        pitch = round_up(columns, 32) + 16  # an odd number of cache lines spreads the rows over the cache's sets
        most_rows = min(max(self._target.l2_bytes // 8 // (pitch * FLOAT32.itemsize), _TILE_ROWS), _MOST_QUERIES)
        block_rows = min(round_up(ceil_div(rows, ceil_div(rows, most_rows)), _TILE_ROWS), rows)
        serial, identity = ContractionSelector(self._target, threads=1), Program.identity(FLOAT32)

        def stages(height: int) -> Stages:
            queries, keys, values, *others, mixed = (place.seen_as(place.layout.pick([-2, -1])) for place in places)
            queries, mixed, *others = (
                place.seen_as(place.layout.broadcast((height, place.layout.shape[1])))
                for place in (queries, mixed, *others)
            )
            scores = Place(Buffer(0), Layout((height, columns), (pitch, 1), FLOAT32))
            return Stages(
                serial.matmul(queries, keys, None, [scores], identity).kernel,
                PointwiseLoop.over(layouts_of([scores, *others, scores]), op.normalise.program, axes=(1,)),
                serial.matmul(scores, values, None, [mixed], identity).kernel,
            )

        tail = stages(rows % block_rows) if rows % block_rows else None
        return Launch(BlockedAttention(layouts_of(places), block_rows, pitch, stages(block_rows), tail), places)

    def _contract(
        self, left: Place, right: Place, weights: Array | None, outer: list[Place], epilogue: Program, row_elements: int
    ) -> Launch:
        shape, batch_rank = outer[-1].layout.shape, len(right.layout.shape) - 2
        products = products_for(left.layout.dtype, right.layout.dtype)
        row_axes, depth = left.layout.axes[: len(shape) - 1], left.layout.with_axes(left.layout.axes[len(shape) - 1 :])
        if weights is not None:
            depth, weights = products.arrange(depth, weights)
        problem = Problem(
            batches=math.prod(shape[:batch_rank]),
            rows=math.prod(shape[batch_rank:-1]),
            depth=depth.size,
            columns=shape[-1],
            row_bytes=row_elements * depth.dtype.itemsize,
            weight_bytes=(right.layout if weights is None else weights).dtype.itemsize,
            operand_registers=products.operand_registers(self._target),
            packed=weights is not None,
        )
        schedule = choose_schedule(problem, self._target, self._threads)
        width = schedule.tile_columns
        if weights is None:
            *batch, steps, (columns, stride) = right.layout.axes
            right = right.seen_as(
                right.layout.with_axes([*batch, (ceil_div(columns, width), width * stride), steps, (width, stride)])
            )
        else:
            key = right, depth.shape, width
            right = self._packed[key] = self._packed.get(key) or constant_storage(pack_panels(weights, width))
        right = right.seen_as(right.layout.broadcast(shape[:batch_rank] + right.layout.shape[-3:]))
        places = [left.seen_as(depth.with_axes(row_axes + depth.axes)), right, *outer]
        return Launch(Contraction(layouts_of(places), products, epilogue, schedule), places)
