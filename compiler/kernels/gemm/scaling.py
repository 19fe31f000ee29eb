"""Equilibration of the left operand: paired products and Strassen's method are accurate only on operands of like size.

The weights are scaled by powers of two when compiling (see `weights`), and each row as it is packed. A row that cannot
be scaled, such as one with an infinity, is done again with plain products.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from compiler.ir.graph import FLOAT32, INT32
from compiler.kernels.epilogue import Sum
from compiler.kernels.gemm.method import TRIPLES_A_K_STEP
from compiler.kernels.gemm.microkernel import Tile
from compiler.kernels.gemm.output import OutputStage, PartialSums, store_rows
from compiler.kernels.gemm.pack import PackedTriples, read_rows
from compiler.kernels.gemm.spec import Block, GemmTask, Panel
from compiler.kernels.kernel import odd_lines
from compiler.llvm.address import Address
from compiler.llvm.lanes import across_each, across_lanes
from compiler.llvm.values import Index, Value

_LARGEST_ROW = 2.0**120  # the sum of its magnitudes
_EXPONENT, _LEAST_EXPONENT = 0x7F800000, 1 << 23


class RowScaling:
    """What a task knows about its rows. The packer fills it in, and the output stage undoes it."""

    def __init__(self, task: GemmTask) -> None:
        spec, code = task.spec, task.code
        self.task, self.code = task, code
        self._k_scales, self._column_scales, self._column_terms = (table.start for table in task.operands.scaling)
        self.third = spec.subproduct_steps * TRIPLES_A_K_STEP  # of a subproduct's K
        self.line_pitch = odd_lines(3 * self.third * spec.method.fold)
        self.lines = code.scratch(spec.schedule.tile_rows * self.line_pitch, FLOAT32)  # one tile's rows, on their way
        self._row_scales, self.is_unsafe, self.row_terms = (
            code.scratch(spec.schedule.task_rows * entries + code.lanes, FLOAT32) + task.first_row * -entries
            for entries in (1, 1, spec.method.subproducts)
        )
        self._unsafe_rows = code.variable(code.vector(0, FLOAT32))

    def fill_lines(self, rows: Sequence[Value], first_line: Index) -> tuple[Value, Value]:
        """Each feature takes the size of its weights. Gives each row's largest magnitude and their sum, in its lane."""
        code = self.code
        largest, totals = ([code.variable(code.vector(0, FLOAT32)) for _ in rows] for _ in range(2))
        for position, count, values in read_rows(self.task, rows, 3 * self.third * self.task.spec.method.fold):
            k_scales = (self._k_scales + position).load(code.lanes, count) if count else 0
            for at, (most, total, value) in enumerate(zip(largest, totals, values, strict=True)):
                scaled = value * k_scales
                (self.lines + first_line * self.line_pitch + position + at * self.line_pitch).store(scaled)
                most.set(scaled.intrinsic("fabs").at_least(most.get()))
                total.set(scaled.intrinsic("fabs") + total.get())
        peaks = across_each(Value.at_least, [most.get() for most in largest])
        return peaks, across_each(operator.add, [total.get() for total in totals])

    def choose_scales(self, top: Value, largest: Value, total: Value) -> Value:
        """Brings a row's typical element near the weights' size. An outlier may exceed that, but only by a root."""
        is_scaled = (total > 0) & (total < _LARGEST_ROW)  # a NaN fails too
        is_unsafe = ~(is_scaled | total.equals(0))
        most, mean = (value.bits_as(INT32) for value in (largest, total * (1 / self.task.spec.k_axes.size)))
        # The bits of a float are nearly its logarithm, so this is 1.7 * most^(3/4) * mean^(1/4).
        exponent = (most - ((most - mean) >> 2) + (3 << 21)) & _EXPONENT
        exponent = exponent.at_least(_LEAST_EXPONENT)  # for a row of subnormal numbers
        (self._row_scales + top).store((exponent.bits_as(FLOAT32) * 0.5).where(is_scaled, 0))
        (self.is_unsafe + top).store(is_unsafe.to(FLOAT32))
        self._unsafe_rows.set(self._unsafe_rows.get() + is_unsafe.to(FLOAT32))
        return (_EXPONENT - exponent).bits_as(FLOAT32).where(is_scaled, 0)

    def load_triples(self, start: Address, count: int, scale: Value) -> list[Value]:
        return [(start + part * self.third).load(self.code.lanes, count) * scale for part in range(3)]

    def without_pair_terms(self, total: Value, row_entry: Index, column_entry: Index) -> Value:
        if not self.task.spec.method.is_paired:
            return total
        row_term = (self.row_terms + row_entry).load(self.code.lanes, stride=0)
        return total - (row_term + (self._column_terms + column_entry).load(self.code.lanes))

    def scaled_back(self, totals: list[Value], row: Index, panel: Panel) -> list[Sum]:
        row_scale, scales = (self._row_scales + row).load(self.code.lanes, stride=0), self._scales_of(panel)
        scaled = [total * scale * row_scale for total, scale in zip(totals, scales, strict=True)]
        return self.task.sums(scaled, row, panel)

    def redo_unsafe_rows(self, panel: Panel, load_weights: Callable[[Address], list[list[Value]]]) -> None:
        """`load_weights` gives the vectors at one k of the panel, and under Strassen's method also half of K later."""
        task, code = self.task, self.code
        with (
            code.when(across_lanes(operator.add, self._unsafe_rows.get()).lane(0) > 0),
            code.loop(task.first_row, task.row_stop) as row,
            code.when((self.is_unsafe + row).load() > 0),
        ):
            self.fill_lines([row], 0)
            totals = [code.variable(code.vector(0, FLOAT32)) for _ in panel.vectors]
            scales = self._scales_of(panel)
            with code.loop(0, 3 * self.third) as k:
                x = self.lines + (k % 3 * self.third + k // 3)
                for half, weights in enumerate(load_weights(panel.start + k * task.spec.layouts.right.strides[-2])):
                    value = (x + half * 3 * self.third).load(code.lanes, stride=0)
                    # Scaling the weight, and not the sum, overflows only where a plain sum does.
                    for total, weight, scale in zip(totals, weights, scales, strict=True):
                        total.set(value * (weight * scale) + total.get())
            task.store(task.sums([total.get() for total in totals], row, panel))

    def _scales_of(self, panel: Panel) -> list[Value]:
        return [(self._column_scales + panel.column + start).load(self.code.lanes) for start, _ in panel.vectors]


def pack_scaled_tile(scaling: RowScaling, packed: PackedTriples, top: Value) -> None:
    code, rows = scaling.code, [top + at for at in range(scaling.task.spec.schedule.tile_rows)]
    scales = scaling.choose_scales(top, *scaling.fill_lines(rows, 0))
    scale_of = [scales.shuffle([at] * code.lanes) for at in range(len(rows))]
    terms = [code.variable(code.vector(0, FLOAT32)) for _ in rows]
    copies = packed.starts(top, len(rows))
    for position, count in code.pieces(scaling.third, code.lanes):
        for at, (copy, scale, term) in enumerate(zip(copies, scale_of, terms, strict=True)):
            triples = scaling.load_triples(scaling.lines + at * scaling.line_pitch + position, count, scale)
            term.set(packed.store(triples, copy, position) + term.get())
    (scaling.row_terms + top).store(across_each(operator.add, [term.get() for term in terms]))


@dataclass(frozen=True)
class ScaledOutput(OutputStage):
    """For paired products alone."""

    scaling: RowScaling
    partial_sums: PartialSums

    def finish_block(self, tile: Tile, block: Block, row: Index, panel: Panel) -> None:
        with self.partial_sums.once_complete(tile, block, row) as totals:
            store_rows(self.scaling.task, totals, row, len(tile), panel, self._finish_row)

    def _finish_row(self, totals: list[Value], row: Index, panel: Panel) -> list[Sum]:
        columns = (panel.column + start for start, _ in panel.vectors)
        exact = [self.scaling.without_pair_terms(total, row, at) for total, at in zip(totals, columns, strict=True)]
        return self.scaling.scaled_back(exact, row, panel)

    def finish_panel(self, panel: Panel) -> None:
        lanes = self.scaling.code.lanes
        self.scaling.redo_unsafe_rows(panel, lambda at: [[(at + start).load(lanes) for start, _ in panel.vectors]])
