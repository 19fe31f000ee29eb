"""A contraction whose tasks first copy their rows of the left operand, through a pointwise prologue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from compiler.ir.graph import FLOAT32
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.address import Address, first_lanes, offset_of
from compiler.kernels.contraction import Contraction, TaskWriter
from compiler.kernels.emitter import Emitter
from compiler.kernels.functions import emit_program
from compiler.kernels.kernel import odd_lines
from compiler.kernels.rows import Row
from compiler.kernels.values import Index, Value


@dataclass(frozen=True)
class StagedContraction(Contraction):
    """The prologue's other arguments, shaped like left, come just before the epilogue's."""

    first_side = 2
    prologue: Program

    @property
    def outer(self) -> slice:
        return slice(self.first_side + self.prologue.arity - 1, None)

    @property
    def flops(self) -> int:
        return 2 * self.operands[-1].size * self.left_depth.size

    @property
    def steps(self) -> Layout:
        return Layout((self.operands[1].shape[-2],), (1,), FLOAT32)

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        StagedWriter(self, code, addresses, task).write()


class StagedWriter(TaskWriter):
    kernel: StagedContraction

    @cached_property
    def pitch(self) -> int:
        return odd_lines(self.kernel.steps.size)

    @cached_property
    def copies(self) -> Address:
        return self.code.scratch(self.schedule.task_rows * self.pitch, FLOAT32)

    def left_rows(self, row: Index, count: int) -> list[Address]:
        first = self.copies + (row - self.first_row) // self.fold * self.pitch
        return [first + at * self.pitch for at in range(count // self.fold)]

    def write(self) -> None:
        with self.code.loop(self.first_row, self.last_row, self.schedule.tile_rows) as top:
            self.stage_tile(top)
        super().write()

    def stage_tile(self, top: Value) -> None:
        products, rows = self.kernel.products, [top + at for at in range(self.schedule.tile_rows)]
        copies = self.left_rows(top, len(rows))
        for position, _, values in self.read(rows, self.kernel.steps.size * products.terms):
            for copy, value in zip(copies, values, strict=True):
                staged = products.staged(self.code, value)
                (copy.as_type(staged.dtype) + position).store(staged)

    def read(self, rows: Sequence[Value], padded: int) -> Iterator[tuple[Index, int, list[Value]]]:
        """Walks the depth of several rows at once, giving each vector's position, its count and its values.

        Lanes past the count are 0, as is the depth up to `padded`. Rows past the task's end repeat its last.
        """
        code, kernel, depth = self.code, self.kernel, self.kernel.left_depth
        operands = [0, *range(kernel.first_side, kernel.outer.start)]
        starts = [[self.row_start(at, row.at_most(self.last_row - 1)) for at in operands] for row in rows]
        run, zero = depth.shape[-1], code.vector(0, FLOAT32)
        with code.loop(0, depth.size // run) as tap:
            offset = offset_of(depth.pick(range(len(depth.shape) - 1)), tap)
            strides = [depth.strides[-1], *(kernel.operands[at].strides[-1] for at in operands[1:])]
            for column, count in code.pieces(run, code.lanes):
                values = []
                for row in starts:
                    lines = [Row(start + offset, stride) for start, stride in zip(row, strides, strict=True)]
                    value = emit_program(code, kernel.prologue, [line.load(code, column, count) for line in lines])
                    values.append(value.where(first_lanes(code.builder, count, code.lanes), zero))
                yield tap * run + column, count, values
        for position in range(depth.size, padded, code.lanes):
            yield position, 0, [zero] * len(rows)
