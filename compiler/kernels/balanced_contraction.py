"""A contraction on operands of like size, which paired products and Strassen's method need to be accurate.

Weights are scaled by powers of two when compiling, and rows as each task copies them. A row that cannot be scaled, such
as one with an infinity, is done again with plain products.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from compiler.ir.graph import FLOAT32, INT32
from compiler.ir.layout import Layout
from compiler.kernels.address import Address
from compiler.kernels.balanced_weights import TRIPLES_A_TURN
from compiler.kernels.contraction import Vectors
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import ceil_div, odd_lines
from compiler.kernels.lanes import across_each, across_lanes
from compiler.kernels.products import PairProducts
from compiler.kernels.rows import Sum
from compiler.kernels.staged_contraction import StagedContraction, StagedWriter
from compiler.kernels.storage import CACHE_LINE
from compiler.kernels.values import Index, Value

_LARGEST_ROW = 2.0**120  # the sum of its magnitudes
_EXPONENT, _LEAST_EXPONENT = 0x7F800000, 1 << 23
_RIGHT, _DEPTH_SCALES, _COLUMN_SCALES, _COLUMN_TERMS = range(1, 5)


@dataclass(frozen=True)
class BalancedContraction(StagedContraction):
    """After left and right come the tables of `BalancedWeights`, each [batch..., entries]."""

    first_side = 5

    @cached_property
    def depth_split(self) -> tuple[Layout, Layout]:
        """Within a block of the scaled copy."""
        turns = Layout((self.steps.size // (3 * TRIPLES_A_TURN),), (TRIPLES_A_TURN,), FLOAT32)
        return turns, Layout((TRIPLES_A_TURN, 3), (1, self.schedule.block_depth // 3), FLOAT32)

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        BalancedWriter(self, code, addresses, task).write()


class BalancedWriter(StagedWriter):
    """The copy is [depth blocks, rows, 3, triples], so that the tiles read it as one stream."""

    unrolls_epilogue = False

    def __init__(self, kernel: BalancedContraction, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        super().__init__(kernel, code, addresses, task)
        self.is_paired = isinstance(kernel.products, PairProducts)
        self.third, self.block_triples = self.pass_turns * TRIPLES_A_TURN, self.schedule.block_depth // 3
        self.block_stride = self.schedule.task_rows // self.fold * self.schedule.block_depth
        self.pitch = self.schedule.block_depth
        self.pass_stride = ceil_div(self.third, self.block_triples) * self.block_stride
        self.copies = code.scratch(self.passes * self.pass_stride, FLOAT32)
        self.line_pitch = odd_lines(3 * self.third * self.fold)
        self.lines = code.scratch(self.schedule.tile_rows * self.line_pitch, FLOAT32)  # of the tile that is staged
        self.row_scales, self.is_unsafe, self.row_terms = (
            code.scratch(self.schedule.task_rows * entries + code.lanes, FLOAT32) + self.first_row * -entries
            for entries in (1, 1, self.passes)
        )
        self.unsafe_rows = code.variable(code.vector(0, FLOAT32))

    def turn_offset(self, turn: Value, first: Index) -> Index:
        block = first // self.pass_turns * self.pass_stride + first % self.pass_turns // self.turns * self.block_stride
        return block + (turn - first) * TRIPLES_A_TURN

    def prefetch(self, panel: Address, first: Value, last: Value, turn: Value, row: Index) -> None:
        super().prefetch(panel, first, last, turn, row)
        share = self.schedule.tile_rows // self.fold * self.unrolled.size
        next_tile = (
            self.left_rows(row, self.fold)[0]
            + share // self.unrolled.size * self.pitch
            + self.turn_offset(first, first)
        )
        for element in range(0, share, CACHE_LINE // FLOAT32.itemsize):
            (next_tile + first * -share + turn * share + element).prefetch()

    def stage_tile(self, top: Value) -> None:
        code, rows = self.code, [top + at for at in range(self.schedule.tile_rows)]
        scales = self.choose_scales(top, *self.balance(rows, 0))
        scale_of = [scales.shuffle([at] * code.lanes) for at in range(len(rows))]
        terms = [code.variable(code.vector(0, FLOAT32)) for _ in rows]
        copies = self.left_rows(top, len(rows))
        for column, count in code.pieces(self.third, code.lanes):
            for at, (copy, scale, term) in enumerate(zip(copies, scale_of, terms, strict=True)):
                triples = self.load_triples(self.lines + at * self.line_pitch + column, count, scale)
                term.set(self.store_triples(triples, copy, column) + term.get())
        if self.is_paired:
            (self.row_terms + top).store(across_each(operator.add, [term.get() for term in terms]))

    def balance(self, rows: Sequence[Value], first_line: Index) -> tuple[Value, Value]:
        """Fills a line for each row. Gives the largest and the sum of their magnitudes, with a lane for each row."""
        code = self.code
        largest, totals = ([code.variable(code.vector(0, FLOAT32)) for _ in rows] for _ in range(2))
        for position, count, values in self.read(rows, 3 * self.third * self.fold):
            depth_scales = (self.starts[_DEPTH_SCALES] + position).load(code.lanes, count) if count else 0
            for at, (most, total, value) in enumerate(zip(largest, totals, values, strict=True)):
                balanced = value * depth_scales
                (self.lines + first_line * self.line_pitch + position + at * self.line_pitch).store(balanced)
                most.set(balanced.intrinsic("fabs").at_least(most.get()))
                total.set(balanced.intrinsic("fabs") + total.get())
        return across_each(Value.at_least, [most.get() for most in largest]), across_each(
            operator.add, [total.get() for total in totals]
        )

    def choose_scales(self, row: Value, largest: Value, total: Value) -> Value:
        """Brings a row's typical element near the weights' size. An outlier may exceed that, but only by a root."""
        is_scaled = (total > 0) & (total < _LARGEST_ROW)  # a NaN fails too
        is_unsafe = ~(is_scaled | total.equals(0))
        most, mean = (value.bits_as(INT32) for value in (largest, total * (1 / self.kernel.left_depth.size)))
        # The bits of a float are nearly its logarithm, so this is 1.7 * most^(3/4) * mean^(1/4).
        exponent = (most - ((most - mean) >> 2) + (3 << 21)) & _EXPONENT
        exponent = exponent.at_least(_LEAST_EXPONENT)  # for a row of subnormal numbers
        (self.row_scales + row).store((exponent.bits_as(FLOAT32) * 0.5).where(is_scaled, 0))
        (self.is_unsafe + row).store(is_unsafe.to(FLOAT32))
        self.unsafe_rows.set(self.unsafe_rows.get() + is_unsafe.to(FLOAT32))
        return (_EXPONENT - exponent).bits_as(FLOAT32).where(is_scaled, 0)

    def load_triples(self, start: Address, count: int, scale: Value) -> list[Value]:
        return [(start + part * self.third).load(self.code.lanes, count) * scale for part in range(3)]

    def store_triples(self, triples: Sequence[Value], copy: Address, column: Index) -> Value:
        """Gives the terms x0 x1 of their pairs."""
        start = copy + (column // self.block_triples * self.block_stride + column % self.block_triples)
        for part, value in enumerate(triples):
            (start + part * self.block_triples).store(value)
        return triples[0] * triples[1]

    def write_panel(self, panel: Address, column: Index, vectors: Vectors) -> None:
        super().write_panel(panel, column, vectors)
        code, strides = self.code, self.kernel.operands[_RIGHT].strides
        with (
            code.when(across_lanes(operator.add, self.unsafe_rows.get()).lane(0) > 0),
            code.loop(self.first_row, self.last_row) as row,
            code.when((self.is_unsafe + row).load() > 0),
        ):
            self.balance([row], 0)
            totals = [code.variable(code.vector(0, FLOAT32)) for _ in vectors]
            scales = self.column_scales(column, vectors)
            with code.loop(0, 3 * self.third) as step:
                x = self.lines + (step % 3 * self.third + step // 3)
                for part, weights in enumerate(self.plain_weights(panel + step * strides[-2], vectors)):
                    value = (x + part * 3 * self.third).load(code.lanes, stride=0)
                    # Scaling the weight, and not the sum, overflows only where a plain sum does.
                    for total, weight, scale in zip(totals, weights, scales, strict=True):
                        total.set(value * (weight * scale) + total.get())
            self.store(super().finished([total.get() for total in totals], row, column, vectors))

    def plain_weights(self, start: Address, vectors: Vectors) -> list[list[Value]]:
        """One step's balanced weights, for each of the `fold` parts of the depth and each vector of the panel."""
        return [[(start + first).load(self.code.lanes) for first, _ in vectors]]

    def column_scales(self, column: Index, vectors: Vectors) -> list[Value]:
        return [(self.starts[_COLUMN_SCALES] + column + start).load(self.code.lanes) for start, _ in vectors]

    def without_pair_terms(self, total: Value, row_entry: Index, column_entry: Index) -> Value:
        if not self.is_paired:
            return total
        row_term = (self.row_terms + row_entry).load(self.code.lanes, stride=0)
        return total - (row_term + (self.starts[_COLUMN_TERMS] + column_entry).load(self.code.lanes))

    def finished(self, totals: list[Value], row: Index, column: Index, vectors: Vectors) -> list[Sum]:
        starts = (column + start for start, _ in vectors)
        exact = [self.without_pair_terms(total, row, start) for total, start in zip(totals, starts, strict=True)]
        return self.scaled_back(exact, row, column, vectors)

    def scaled_back(self, totals: list[Value], row: Index, column: Index, vectors: Vectors) -> list[Sum]:
        row_scale, scales = (self.row_scales + row).load(self.code.lanes, stride=0), self.column_scales(column, vectors)
        scaled = [total * scale * row_scale for total, scale in zip(totals, scales, strict=True)]
        return super().finished(scaled, row, column, vectors)
