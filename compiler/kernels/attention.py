"""Attention a few query rows at a time, so that their scores never leave the cache. Its stages are ordinary kernels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from compiler.ir.fused import Attention
from compiler.ir.graph import FLOAT32
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.buffers import Buffer, BufferView
from compiler.kernels.gemm.lower import GemmProblem, lower_gemm
from compiler.kernels.gemm.spec import GemmOperands
from compiler.kernels.kernel import Kernel, Launch, Lowering, ceil_div, emit_whole, layouts_of, odd_lines, round_up
from compiler.kernels.knobs import Decision, Knobs, Tuning, TuningTask
from compiler.kernels.pointwise import PointwiseLoop
from compiler.llvm.address import Address, offset_of
from compiler.llvm.emitter import Emitter
from compiler.llvm.values import Value

_TILE_ROWS = 6  # of the best tile on every target, which a block of queries should hold a whole number of
_MOST_QUERIES = 72


@dataclass(frozen=True)
class Stages:
    score: Kernel  # queries, keys, scores
    normalise: Kernel  # scores, others..., scores
    mix: Kernel  # scores, values, result


@dataclass(frozen=True)
class BlockedAttention(Kernel):
    """The operands are queries, keys, values, the normalisation's other inputs and the result, all with every head."""

    kind = "attention"
    block_rows: int
    score_pitch: int
    whole: Stages
    tail: Stages | None

    @property
    def _blocks(self) -> int:
        return ceil_div(self.operands[-1].shape[-2], self.block_rows)

    @property
    def tasks(self) -> int:
        return math.prod(self.operands[-1].shape[:-2]) * self._blocks

    @property
    def flops(self) -> int:
        queries, keys, *_, result = self.operands
        return 2 * (queries.size + result.size) * keys.shape[-1]

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        *heads, rows, _ = self.operands[-1].shape
        operands = [
            (start + offset_of(layout.pick(range(len(heads))), task // self._blocks), layout.strides[-2])
            for start, layout in zip(addresses, self.operands, strict=True)
        ]
        (keys, _), (values, _) = operands[1:3]
        scores = code.scratch(self.block_rows * self.score_pitch, FLOAT32)
        first = task % self._blocks * self.block_rows
        for row, height in code.pieces(rows, self.block_rows, first, first + self.block_rows):
            queries, *others, result = (start + row * pitch for start, pitch in (operands[0], *operands[3:]))
            stages = self.tail if self.tail and height < self.block_rows else self.whole
            emit_whole(stages.score, code, [queries, keys, scores])
            emit_whole(stages.normalise, code, [scores, *others, scores])
            emit_whole(stages.mix, code, [scores, values, result])


def lower_attention(
    op: Attention, inputs: Sequence[BufferView], result: BufferView, lowering: Lowering, tuning: Tuning
) -> Launch:
    *heads, rows, width = result.layout.shape
    views = [view.broadcast((*heads, *view.layout.shape[-2:])) for view in (*inputs, result)]
    columns = inputs[1].layout.shape[-1]
    task = TuningTask("attention", str(FLOAT32), (result.layout.size // (rows * width), rows, columns, width))
    knobs, pitch = Knobs(tuning(task)), odd_lines(columns)
    most_rows = min(max(lowering.target.l2_bytes // 8 // (pitch * FLOAT32.itemsize), _TILE_ROWS), _MOST_QUERIES)
    even_rows = min(round_up(ceil_div(rows, ceil_div(rows, most_rows)), _TILE_ROWS), rows)
    (block_rows,) = knobs.split("queries", rows, (even_rows,), (min(rows, 4 * _MOST_QUERIES),))

    def product(left: BufferView, right: BufferView, into: BufferView) -> Kernel:
        problem = GemmProblem(GemmOperands(left, right, into), Program.identity(FLOAT32))
        return lower_gemm(problem, lowering.serial, Knobs())[0]

    def stages(height: int) -> Stages:
        queries, keys, values, *others, mixed = (view.seen_as(view.layout.pick([-2, -1])) for view in views)
        queries, mixed, *others = (view.broadcast((height, view.layout.shape[1])) for view in (queries, mixed, *others))
        scores = BufferView(Buffer(0), Layout((height, columns), (pitch, 1), FLOAT32))
        normalise = PointwiseLoop.over(layouts_of([scores, *others, scores]), op.normalise.program, axes=(1,))
        return Stages(product(queries, keys, scores), normalise, product(scores, values, mixed))

    tail = stages(rows % block_rows) if rows % block_rows else None
    kernel = BlockedAttention(layouts_of(views), block_rows, pitch, stages(block_rows), tail)
    return Launch(kernel, views, Decision(task, knobs))
