"""Builds attention from the kernels of its three stages."""

from collections.abc import Sequence

from compiler.ir.fused import Attention
from compiler.ir.graph import FLOAT32
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.attention import BlockedAttention, Stages
from compiler.kernels.contractor import Contractor, Operands
from compiler.kernels.kernel import Kernel, Launch, ceil_div, layouts_of, odd_lines, round_up
from compiler.kernels.knobs import Decision, Knobs, Task, Tuning
from compiler.kernels.pointwise import PointwiseLoop
from compiler.kernels.storage import Buffer, Place

_TILE_ROWS = 6  # of the best tile on every target, which a block of queries should hold a whole number of
_MOST_QUERIES = 72


def attention_launch(
    op: Attention, inputs: Sequence[Place], result: Place, contractor: Contractor, tuning: Tuning
) -> Launch:
    *heads, rows, width = result.layout.shape
    places = [place.seen_as(place.layout.broadcast((*heads, *place.layout.shape[-2:]))) for place in (*inputs, result)]
    columns = inputs[1].layout.shape[-1]
    task = Task("attention", str(FLOAT32), (result.layout.size // (rows * width), rows, columns, width))
    knobs, pitch = Knobs(tuning(task)), odd_lines(columns)
    most_rows = min(max(contractor.target.l2_bytes // 8 // (pitch * FLOAT32.itemsize), _TILE_ROWS), _MOST_QUERIES)
    even_rows = min(round_up(ceil_div(rows, ceil_div(rows, most_rows)), _TILE_ROWS), rows)
    (block_rows,) = knobs.split("queries", rows, (even_rows,), (min(rows, 4 * _MOST_QUERIES),))

    def product(left: Place, right: Place, into: Place) -> Kernel:
        return contractor.serial.contract(
            Operands(left, right, None, [into], Program.identity(FLOAT32)), Knobs()
        ).kernel

    def stages(height: int) -> Stages:
        queries, keys, values, *others, mixed = (place.seen_as(place.layout.pick([-2, -1])) for place in places)
        queries, mixed, *others = (
            place.seen_as(place.layout.broadcast((height, place.layout.shape[1])))
            for place in (queries, mixed, *others)
        )
        scores = Place(Buffer(0), Layout((height, columns), (pitch, 1), FLOAT32))
        normalise = PointwiseLoop.over(layouts_of([scores, *others, scores]), op.normalise.program, axes=(1,))
        return Stages(product(queries, keys, scores), normalise, product(scores, values, mixed))

    tail = stages(rows % block_rows) if rows % block_rows else None
    kernel = BlockedAttention(layouts_of(places), block_rows, pitch, stages(block_rows), tail)
    return Launch(kernel, places, Decision(task, knobs))
