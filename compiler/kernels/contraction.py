"""The register-tiled kernel of every matmul and conv: result[b, r, c] = sum over d of left[b, r, d] * right[b, d, c].

Batch, row and depth may each be several strided axes. A conv's rows are its output pixels and its depth is its taps and
channels, so it reads the image in place.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from compiler.ir.graph import UINT8
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.address import Address, offset_of
from compiler.kernels.contraction_schedule import Schedule
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import Kernel, Row, ceil_div, round_up, store_with_epilogue
from compiler.kernels.products import Products
from compiler.kernels.storage import CACHE_LINE
from compiler.kernels.values import Index, Value

_UNROLL = 4  # steps in depth for each turn of the loop; more only fills the instruction cache
_LONGEST_UNROLL = 24  # where the innermost axes are short, as with 3 colour channels, they are unrolled whole


@dataclass(frozen=True)
class Contraction(Kernel):
    """The operands are left [batch..., rows..., depth...], right [batch..., panels, depth, width], then the epilogue's
    other arguments and the result, all [batch..., rows..., columns]."""

    kind = "contraction"
    products: Products
    epilogue: Program
    schedule: Schedule

    @property
    def batch_rank(self) -> int:
        return len(self.operands[1].shape) - 3

    @property
    def rows(self) -> int:
        return math.prod(self.operands[-1].shape[self.batch_rank : -1])

    @property
    def columns(self) -> int:
        return self.operands[-1].shape[-1]

    @property
    def depth(self) -> int:
        return self.operands[1].shape[-2]

    @property
    def flops(self) -> int:
        return 2 * self.operands[-1].size * self.depth * self.products.terms

    @property
    def grid(self) -> tuple[int, int]:
        return ceil_div(self.rows, self.schedule.task_rows), ceil_div(self.columns, self.schedule.task_columns)

    @property
    def tasks(self) -> int:
        return math.prod(self.operands[-1].shape[: self.batch_rank]) * math.prod(self.grid)

    @cached_property
    def depth_split(self) -> tuple[Layout, Layout]:
        """The left operand's depth, as the axes that are looped over and those that are unrolled."""
        left = self.operands[0]
        looped = left.pick(range(len(self.operands[-1].shape) - 1, len(left.shape))).merged().axes
        unrolled: list[tuple[int, int]] = []
        while looped and looped[-1][0] * math.prod(extent for extent, _ in unrolled) <= _LONGEST_UNROLL:
            unrolled.insert(0, looped.pop())
        if looped and not unrolled:
            extent, stride = looped.pop()
            factor = max(factor for factor in range(1, _UNROLL + 1) if extent % factor == 0)
            looped, unrolled = [*looped, (extent // factor, stride * factor)], [(factor, stride)]
        return left.with_axes(looped), left.with_axes(unrolled)

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        _TaskWriter(self, code, addresses, task).write()


class _TaskWriter:
    def __init__(self, kernel: Contraction, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        self.kernel, self.code, self.schedule = kernel, code, kernel.schedule
        row_blocks, column_blocks = kernel.grid
        self.first_row = task // column_blocks % row_blocks * self.schedule.task_rows
        self.first_column = task % column_blocks * self.schedule.task_columns
        batch, batch_axes = task // (row_blocks * column_blocks), range(kernel.batch_rank)
        operands = list(zip(addresses, kernel.operands, strict=True))
        self.left, self.right, *self.outer = (
            start + offset_of(layout.pick(batch_axes), batch) for start, layout in operands
        )
        self.looped, self.unrolled = kernel.depth_split
        self.turns = min(ceil_div(self.schedule.block_depth, self.unrolled.size), self.looped.size)  # in one block
        self.partial_sums = None
        if self.turns < self.looped.size:
            self.partial_sums = code.scratch(self.schedule.task_rows * self.schedule.tile_columns, kernel.products.sums)
        self.turn_offsets = None
        if len(self.looped.shape) > 1:  # one load is cheaper than taking the turn apart into taps and channels
            self.turn_offsets = code.table(self.looped.offsets())

    def write(self) -> None:
        kernel, code, schedule = self.kernel, self.code, self.schedule
        last_row, last_column = self.first_row + schedule.task_rows, self.first_column + schedule.task_columns
        for column, width in code.pieces(kernel.columns, schedule.tile_columns, self.first_column, last_column):
            panel = self.right + column // schedule.tile_columns * kernel.operands[1].strides[-3]
            vectors = [(start, min(code.lanes, width - start)) for start in range(0, width, code.lanes)]
            with code.loop(0, self.looped.size, self.turns) as first_turn:
                for row, height in code.pieces(kernel.rows, schedule.tile_rows, self.first_row, last_row):
                    sums = self._multiply(panel, first_turn, row, height, vectors)
                    self._finish_block(sums, first_turn, row, column, vectors)

    def _multiply(
        self, panel: Address, first_turn: Value, row: Index, height: int, vectors: list[tuple[int, int]]
    ) -> list[list[Value]]:
        code, (left, right, *_, result) = self.code, self.kernel.operands
        products = self.kernel.products
        row_layout = left.pick(range(self.kernel.batch_rank, len(result.shape) - 1))
        starts = [self.left + offset_of(row_layout, row + at) for at in range(height)]
        variables = [[code.variable(code.vector(0, products.sums)) for _ in vectors] for _ in starts]
        with code.loop(first_turn, (first_turn + self.turns).at_most(self.looped.size)) as turn:
            offset = (self.turn_offsets + turn).load() if self.turn_offsets else offset_of(self.looped, turn)
            sources = [start + offset for start in starts]
            weights = panel + turn * (self.unrolled.size * right.strides[-2])
            sums = [[variable.get() for variable in line] for line in variables]
            for step in range(self.unrolled.size):
                line = Row(weights + step * right.strides[-2], right.strides[-1])
                factors = [products.factor(code, line.load(code, start, count)) for start, count in vectors]
                for at, source in enumerate(sources):
                    scalar = products.scalar(code, source + offset_of(self.unrolled, step))
                    sums[at] = [
                        products.accumulate(code, total, scalar, factor)
                        for factor, total in zip(factors, sums[at], strict=True)
                    ]
            for line_variables, line_sums in zip(variables, sums, strict=True):
                for variable, total in zip(line_variables, line_sums, strict=True):
                    variable.set(total)
            if self.schedule.prefetch:
                self._prefetch(panel, first_turn, turn, row)
        return [[variable.get() for variable in line] for line in variables]

    def _prefetch(self, panel: Address, first_turn: Value, turn: Value, row: Index) -> None:
        """The next block of weights follows this one in memory. Each turn of each tile fetches an equal share of it."""
        schedule = self.schedule
        turn_bytes = self.unrolled.size * schedule.tile_columns * panel.dtype.itemsize
        share = ceil_div(turn_bytes, ceil_div(min(schedule.task_rows, self.kernel.rows), schedule.tile_rows))
        tile = (row - self.first_row) // schedule.tile_rows
        next_block = panel.as_type(UINT8) + (first_turn + self.turns).at_most(self.looped.size) * turn_bytes
        ahead = next_block + (tile * self.turns - first_turn) * share + turn * share
        for line in range(0, round_up(share, CACHE_LINE), CACHE_LINE):
            (ahead + line).prefetch(level=2)

    def _finish_block(
        self, sums: list[list[Value]], first_turn: Value, row: Index, column: Index, vectors: list[tuple[int, int]]
    ) -> None:
        if self.partial_sums is None:
            self._store(sums, row, column, vectors)
            return
        code, width = self.code, self.schedule.tile_columns
        tile = self.partial_sums + (row - self.first_row) * width
        cells = [
            [
                (tile + (at * width + start), code.variable(total))
                for (start, _), total in zip(vectors, line, strict=True)
            ]
            for at, line in enumerate(sums)
        ]
        with code.when(first_turn > 0):
            for slot, total in (cell for line in cells for cell in line):
                total.set(total.get() + slot.load(code.lanes))
        is_last = first_turn + self.turns >= self.looped.size
        with code.when(~is_last):
            for slot, total in (cell for line in cells for cell in line):
                slot.store(total.get())
        with code.when(is_last):
            self._store([[total.get() for _, total in line] for line in cells], row, column, vectors)

    def _store(self, sums: list[list[Value]], row: Index, column: Index, vectors: list[tuple[int, int]]) -> None:
        layouts = [layout.pick(range(self.kernel.batch_rank, len(layout.shape))) for layout in self.kernel.operands[2:]]
        for at, line in enumerate(sums):
            rows = [Row.of(start, layout, row + at) for start, layout in zip(self.outer, layouts, strict=True)]
            for (start, count), total in zip(vectors, line, strict=True):
                store_with_epilogue(self.code, self.kernel.epilogue, total, rows, column + start, count)
