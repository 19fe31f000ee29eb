"""x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1: a contraction that also uses the CPU's idle add pipes.

Depth goes in threes, one such pair and one plain product, so three multiply-adds take two FMAs and two adds. The terms
x0 x1 are summed once a row, and w0 w1 when compiling. The sums x + w are only accurate if both are of like size, so
each task first copies its rows, scaled by powers of two. A row that cannot be scaled, such as one with an infinity, is
done again with plain products; no row depends on any other.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from llvmlite import ir

from compiler.ir.graph import FLOAT32, INT32
from compiler.ir.layout import Layout
from compiler.kernels.address import Address, offset_of
from compiler.kernels.contraction import Contraction, TaskWriter, Vectors
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import Row, across_lanes, odd_lines
from compiler.kernels.paired_weights import TRIPLES_A_TURN
from compiler.kernels.products import Accumulate, Products
from compiler.kernels.values import Index, Value

_SAFE_RANGE = 2.0**80  # of a row's largest element, either way
_EXPONENT = 0x7F800000
_TERM, _SCALE, _IS_UNSAFE, _NOTES = range(4)  # kept for each row


@dataclass(frozen=True)
class PairProducts(Products):
    def phases(self, steps: int) -> list[tuple[range, Accumulate]]:
        return [
            phase
            for first in range(0, steps, 3)
            for phase in ((range(first, first + 2), _pair), (range(first + 2, first + 3), self.accumulate))
        ]


def _pair(code: Emitter, total: Value, x: Sequence[Value], w: Sequence[Value]) -> Value:
    """total + (x0 + w1)(x1 + w0), as assembly: LLVM would move the sums between registers, and spill them."""
    text = "vaddps $2, $5, %zmm30; vaddps $3, $4, %zmm31; vfmadd231ps %zmm30, %zmm31, $0"
    operands = [value.llvm for value in (total, *x, *w)]
    signature = ir.FunctionType(total.llvm.type, [total.llvm.type] * len(operands))
    called = code.builder.asm(signature, text, "=v,0,v,v,v,v,~{zmm30},~{zmm31}", operands, side_effect=False)
    return Value(code.builder, called, FLOAT32, code.lanes)


@dataclass(frozen=True)
class PairedContraction(Contraction):
    """After left and right come the weights' depth scales, column scales and column terms, each [batch..., entries]."""

    @property
    def outer(self) -> slice:
        return slice(5, None)

    @property
    def third(self) -> int:
        return self.operands[1].shape[-2] // 3

    @cached_property
    def depth_split(self) -> tuple[Layout, Layout]:
        """Of the scaled copy."""
        turns = Layout((self.third // TRIPLES_A_TURN,), (TRIPLES_A_TURN,), FLOAT32)
        return turns, Layout((TRIPLES_A_TURN, 3), (1, self.third), FLOAT32)

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        _PairedWriter(self, code, addresses, task).write()


class _PairedWriter(TaskWriter):
    def __init__(self, kernel: PairedContraction, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        super().__init__(kernel, code, addresses, task)
        self.third = kernel.third
        self.pitch = odd_lines(3 * self.third)
        self.copies = code.scratch(self.schedule.task_rows * self.pitch, FLOAT32)
        self.notes = code.scratch(self.schedule.task_rows * _NOTES, FLOAT32)
        self.last_row = (self.first_row + self.schedule.task_rows).at_most(kernel.rows)
        self.unsafe_rows = code.variable(code.index(0))

    def left_row(self, row: Index) -> Address:
        return self.copies + (row - self.first_row) * self.pitch

    def _note(self, row: Index, entry: int) -> Address:
        return self.notes + (row - self.first_row) * _NOTES + entry

    def write(self) -> None:
        with self.code.loop(self.first_row, self.last_row) as row:
            self._note(row, _SCALE).store(self._copy_row(row))
        with self.code.loop(self.first_row, self.last_row) as row:
            self._scale_row(row)
        super().write()

    def _copy_row(self, row: Value) -> Value:
        """Gives the largest magnitude in the copy."""
        code, depth, copy = self.code, self.kernel.left_depth, self.left_row(row)
        run, source = depth.shape[-1], super().left_row(row)
        largest = code.variable(code.vector(0, FLOAT32))
        with code.loop(0, depth.size // run) as tap:
            line = Row(source + offset_of(depth.pick(range(len(depth.shape) - 1)), tap), depth.strides[-1])
            for column, count in code.pieces(run, code.lanes):
                value = line.load(code, column, count) * (self.starts[2] + tap * run + column).load(code.lanes, count)
                (copy + tap * run + column).store(value)
                largest.set(_larger(value.intrinsic("fabs"), largest.get()))
        for padding in range(depth.size, 3 * self.third, code.lanes):
            (copy + padding).store(code.vector(0, FLOAT32))
        return across_lanes(_larger, largest.get()).lane(0)

    def _scale_row(self, row: Value) -> None:
        """Brings the largest element to between 2 and 4, where typical ones are as large as the weights."""
        code, copy, largest = self.code, self.left_row(row), self._note(row, _SCALE).load()
        is_scaled = (largest > 1 / _SAFE_RANGE) & (largest < _SAFE_RANGE)
        is_unsafe = ~(is_scaled | largest.equals(0))
        exponent = largest.bits_as(INT32) & _EXPONENT
        scale = (_EXPONENT - exponent).bits_as(FLOAT32).where(is_scaled, 1).splat(code.lanes)
        term = code.variable(code.vector(0, FLOAT32))
        for column, count in code.pieces(self.third, code.lanes):
            parts = [copy + column + part * self.third for part in range(3)]
            values = [part.load(code.lanes, count) * scale for part in parts]
            for part, value in zip(parts, values, strict=True):
                part.store(value, count)
            term.set(values[0] * values[1] + term.get())
        self._note(row, _TERM).store(across_lanes(operator.add, term.get()).lane(0))
        self._note(row, _SCALE).store((exponent.bits_as(FLOAT32) * 0.5).where(~is_unsafe, 1))  # 0 for a row of zeros
        self._note(row, _IS_UNSAFE).store(is_unsafe.to(FLOAT32))
        self.unsafe_rows.set(self.unsafe_rows.get() + is_unsafe.to(row.dtype))

    def write_panel(self, panel: Address, column: Index, vectors: Vectors) -> None:
        super().write_panel(panel, column, vectors)
        code = self.code
        with (
            code.when(self.unsafe_rows.get() > 0),
            code.loop(self.first_row, self.last_row) as row,
            code.when(self._note(row, _IS_UNSAFE).load() > 0),
        ):
            (sums,) = self.multiply(Products(FLOAT32), panel, (0, self.looped.size), row, 1, vectors)
            self._store_scaled(sums, row, column, vectors)

    def store_row(self, sums: list[Value], row: Index, column: Index, vectors: Vectors) -> None:
        lanes = self.code.lanes
        row_term = self._note(row, _TERM).load(lanes, stride=0)
        column_terms = ((self.starts[4] + column + start).load(lanes, count) for start, count in vectors)
        self._store_scaled(
            [total - (row_term + term) for total, term in zip(sums, column_terms, strict=True)], row, column, vectors
        )

    def _store_scaled(self, sums: list[Value], row: Index, column: Index, vectors: Vectors) -> None:
        lanes = self.code.lanes
        row_scale = self._note(row, _SCALE).load(lanes, stride=0)
        column_scales = ((self.starts[3] + column + start).load(lanes, count) for start, count in vectors)
        super().store_row(
            [total * scale * row_scale for total, scale in zip(sums, column_scales, strict=True)], row, column, vectors
        )


def _larger(first: Value, second: Value) -> Value:
    """A NaN may be missed: it reaches every result of its row anyway."""
    return first.where(first > second, second)
