"""Casts matmuls, convs and attention as contractions."""

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

import numpy as np

from compiler.ir.contractions import Conv
from compiler.ir.fused import Attention
from compiler.ir.graph import FLOAT32, Array
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.attention import BlockedAttention, Stages
from compiler.kernels.contraction import Contraction
from compiler.kernels.contraction_schedule import Problem, Schedule, choose_schedule, pairing_pays
from compiler.kernels.kernel import Launch, ceil_div, layouts_of, odd_lines, round_up
from compiler.kernels.knobs import Decision, Knobs, Task, Tuning, untuned
from compiler.kernels.paired_contraction import PairedContraction, PairProducts
from compiler.kernels.paired_weights import pair_weights
from compiler.kernels.pointwise import PointwiseLoop
from compiler.kernels.products import pack_panels, products_for
from compiler.kernels.storage import Buffer, Place, constant_storage
from compiler.kernels.winograd import WinogradConv
from compiler.kernels.winograd_schedule import WinogradSchedule, choose_winograd
from compiler.target import Target

_TILE_ROWS = 6  # of the best tile on every target, which a block of queries should hold a whole number of
_MOST_QUERIES = 72


class ContractionSelector:
    """`outer` is the epilogue's other arguments and then the result. `weights` is the right operand, if constant."""

    def __init__(self, target: Target, threads: int, enabled: Collection[str], tuning: Tuning = untuned) -> None:
        self._tuning = tuning
        self._target, self._threads, self._enabled = target, threads, enabled
        self._packed: dict[
            Hashable, tuple[Schedule, list[Place], Decision]
        ] = {}  # a recurrent cell uses the same weights at every step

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
        is_plain = op.groups == 1 and len(taps) == 2 and {*op.window.strides, *op.window.dilations} == {1}
        if weights is not None and is_plain and "winograd" in self._enabled and _suits_winograd(image.layout, weights):
            schedule = choose_winograd(outer[-1].layout.shape, op.window.size, channels, self._target, self._threads)
            if schedule:
                return self._winograd(schedule, image, filters, weights, outer, epilogue)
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

    def _winograd(
        self,
        schedule: WinogradSchedule,
        image: Place,
        filters: Place,
        weights: Array,
        outer: list[Place],
        epilogue: Program,
    ) -> Launch:
        (down, across), (*_, channels, count) = schedule.transforms, weights.shape
        matrix = np.kron(down.of_weights, across.of_weights).astype(FLOAT32)
        transformed = matrix @ weights.astype(FLOAT32, copy=False).reshape(-1, channels * count)
        by_part = transformed.reshape(len(matrix), channels, schedule.parts, -1).transpose(2, 0, 1, 3)

        def tiles(width: int) -> Place:
            pitch = round_up(width, 16)
            shape = (schedule.parts, len(matrix), schedule.block_tiles, width)
            return Place(Buffer(0), Layout(shape, (0, odd_lines(schedule.block_tiles * pitch), pitch, 1), FLOAT32))

        serial = ContractionSelector(self._target, 1, self._enabled)
        sums, identity = tiles(by_part.shape[-1]), Program.identity(FLOAT32)
        products = serial._contract(tiles(channels), constant_storage(by_part), by_part, [sums], identity, channels)
        assert isinstance(products.kernel, Contraction)
        places = [image, *products.places[1:-1], filters, *outer]
        return Launch(WinogradConv(layouts_of(places), schedule.transforms, products.kernel, epilogue), places)

    def attention(self, op: Attention, inputs: Sequence[Place], result: Place) -> Launch:
        *heads, rows, _ = result.layout.shape
        places = [
            place.seen_as(place.layout.broadcast((*heads, *place.layout.shape[-2:]))) for place in (*inputs, result)
        ]
        columns = inputs[1].layout.shape[-1]
        pitch = odd_lines(columns)
        most_rows = min(max(self._target.l2_bytes // 8 // (pitch * FLOAT32.itemsize), _TILE_ROWS), _MOST_QUERIES)
        block_rows = min(round_up(ceil_div(rows, ceil_div(rows, most_rows)), _TILE_ROWS), rows)
        serial, identity = ContractionSelector(self._target, 1, self._enabled), Program.identity(FLOAT32)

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
        form = f"{depth.dtype} by {right.layout.dtype}"
        task = Task("contraction", form, (problem.batches, problem.rows, problem.depth, problem.columns))
        decision = Decision(task, Knobs(self._tuning(task)))
        if weights is None:
            schedule = choose_schedule(problem, self._target, self._threads, decision.knobs)
            *batch, steps, (columns, stride) = right.layout.axes
            panels = (ceil_div(columns, schedule.tile_columns), schedule.tile_columns * stride)
            constants = [
                right.seen_as(right.layout.with_axes([*batch, panels, steps, (schedule.tile_columns, stride)]))
            ]
        else:
            key = right, depth, problem
            if key not in self._packed:
                self._packed[key] = *self._pack(problem, depth, weights, decision.knobs), decision
            schedule, constants, decision = self._packed[key]
        spread = (
            place.seen_as(place.layout.broadcast(shape[:batch_rank] + place.layout.shape[batch_rank:]))
            for place in constants
        )
        places = [left.seen_as(depth.with_axes(row_axes + depth.axes)), *spread, *outer]
        if len(constants) > 1:
            return Launch(
                PairedContraction(layouts_of(places), PairProducts(FLOAT32), epilogue, schedule), places, decision
            )
        return Launch(Contraction(layouts_of(places), products, epilogue, schedule), places, decision)

    def _pack(self, problem: Problem, depth: Layout, weights: Array, knobs: Knobs) -> tuple[Schedule, list[Place]]:
        """The packed weights, and for a paired contraction their three tables."""
        run, stride = (depth.merged().axes or [(1, 0)])[-1]
        is_copyable = depth.dtype == FLOAT32 and stride == 1 and run >= self._target.lanes
        is_wanted = "pair_products" in self._enabled and is_copyable and self._target.has_add_pipes
        is_wanted = is_wanted and knobs.choose("paired", (False, True), pairing_pays(problem, self._target))
        tables: list[Array] = []
        if is_wanted and (paired := pair_weights(weights)):
            weights, tables = paired.triples, [paired.depth_scales, paired.column_scales, paired.column_terms]
            problem = replace(
                problem, depth=weights.shape[-2], row_bytes=4 * weights.shape[-2], weight_bytes=4, is_paired=True
            )
        schedule = choose_schedule(problem, self._target, self._threads, knobs)
        return schedule, [constant_storage(array) for array in (pack_panels(weights, schedule.tile_columns), *tables)]


def _suits_winograd(image: Layout, weights: Array) -> bool:
    return image.dtype == FLOAT32 and image.strides[-1] == 1 and bool(np.isfinite(weights).all())
