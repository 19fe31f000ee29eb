"""The register-tiled kernel of every matmul and conv: result[b, r, c] = sum over d of left[b, r, d] * right[b, d, c].

Batch, row and depth may each be several strided axes. A conv's rows are its output pixels and its depth is its taps and
channels, so it reads the image in place.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from compiler.ir.graph import UINT8
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.address import Address, offset_of
from compiler.kernels.contraction_schedule import Schedule
from compiler.kernels.emitter import Emitter
from compiler.kernels.functions import weight_of
from compiler.kernels.kernel import Kernel, Row, ceil_div, round_up, store_with_epilogue
from compiler.kernels.products import Products
from compiler.kernels.storage import CACHE_LINE
from compiler.kernels.values import Index, Value

_UNROLL = 4  # steps in depth for each turn of the loop; more only fills the instruction cache
_LONGEST_UNROLL = 24  # where the innermost axes are short, as with 3 colour channels, they are unrolled whole
_HEAVIEST_UNROLLED_EPILOGUE = 8  # instructions; a longer one loops over the tile, which keeps the code small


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
    def flops(self) -> int:
        return 2 * self.operands[-1].size * self.left_depth.size * self.products.terms

    @property
    def grid(self) -> tuple[int, int]:
        return ceil_div(self.rows, self.schedule.task_rows), ceil_div(self.columns, self.schedule.task_columns)

    @property
    def tasks(self) -> int:
        return math.prod(self.operands[-1].shape[: self.batch_rank]) * math.prod(self.grid)

    @property
    def left_depth(self) -> Layout:
        left = self.operands[0]
        return left.pick(range(len(self.operands[-1].shape) - 1, len(left.shape))).merged()

    @cached_property
    def depth_split(self) -> tuple[Layout, Layout]:
        """The left operand's depth, as the axes that are looped over and those that are unrolled."""
        left = self.left_depth
        looped = left.axes
        unrolled: list[tuple[int, int]] = []
        while looped and looped[-1][0] * math.prod(extent for extent, _ in unrolled) <= _LONGEST_UNROLL:
            unrolled.insert(0, looped.pop())
        if looped and not unrolled:
            extent, stride = looped.pop()
            factor = max(factor for factor in range(1, _UNROLL + 1) if extent % factor == 0)
            looped, unrolled = [*looped, (extent // factor, stride * factor)], [(factor, stride)]
        return left.with_axes(looped), left.with_axes(unrolled)

    @property
    def outer(self) -> slice:
        """Which operands are the epilogue's other arguments and the result."""
        return slice(2, None)

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        TaskWriter(self, code, addresses, task).write()


Vectors = list[tuple[int, int]]  # where each vector of a panel starts, and how many lanes it uses
Tile = list[list[Value]]


class TaskWriter:
    def __init__(self, kernel: Contraction, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        self.kernel, self.code, self.schedule = kernel, code, kernel.schedule
        row_blocks, column_blocks = kernel.grid
        self.first_row = task // column_blocks % row_blocks * self.schedule.task_rows
        self.first_column = task % column_blocks * self.schedule.task_columns
        batch, batch_axes = task // (row_blocks * column_blocks), range(kernel.batch_rank)
        operands = zip(addresses, kernel.operands, strict=True)
        self.starts = [start + offset_of(layout.pick(batch_axes), batch) for start, layout in operands]
        self.looped, self.unrolled = kernel.depth_split
        self.turns = min(ceil_div(self.schedule.block_depth, self.unrolled.size), self.looped.size)  # in one block
        self.is_blocked = self.turns < self.looped.size
        held_rows = self.schedule.task_rows if self.is_blocked else self.schedule.tile_rows
        self.held_sums = code.scratch(held_rows * self.schedule.tile_columns, kernel.products.sums)
        # One load is cheaper than taking the turn apart into taps and channels.
        self.turn_offsets = code.table(self.looped.offsets()) if len(self.looped.shape) > 1 else None

    def write(self) -> None:
        last_column = self.first_column + self.schedule.task_columns
        for column, width in self.code.pieces(
            self.kernel.columns, self.schedule.tile_columns, self.first_column, last_column
        ):
            panel = self.starts[1] + column // self.schedule.tile_columns * self.kernel.operands[1].strides[-3]
            self.write_panel(
                panel,
                column,
                [(start, min(self.code.lanes, width - start)) for start in range(0, width, self.code.lanes)],
            )

    def write_panel(self, panel: Address, column: Index, vectors: Vectors) -> None:
        kernel, code, schedule = self.kernel, self.code, self.schedule
        with code.loop(0, self.looped.size, self.turns) as first:
            last = (first + self.turns).at_most(self.looped.size)
            for row, height in code.pieces(
                kernel.rows, schedule.tile_rows, self.first_row, self.first_row + schedule.task_rows
            ):
                sums = self.multiply(kernel.products, panel, (first, last), row, height, vectors)
                self._finish_block(sums, first, row, column, vectors)

    def left_row(self, row: Index) -> Address:
        row_axes = range(self.kernel.batch_rank, len(self.kernel.operands[-1].shape) - 1)
        return self.starts[0] + offset_of(self.kernel.operands[0].pick(row_axes), row)

    def multiply(
        self, products: Products, panel: Address, turns: tuple[Index, Index], row: Index, height: int, vectors: Vectors
    ) -> Tile:
        code, (*_, step_stride, column_stride) = self.code, self.kernel.operands[1].strides
        starts = [self.left_row(row + at) for at in range(height)]
        variables = [[code.variable(code.vector(0, products.sums)) for _ in vectors] for _ in starts]
        with code.loop(*turns) as turn:
            offset = (self.turn_offsets + turn).load() if self.turn_offsets else offset_of(self.looped, turn)
            sources = [start + offset for start in starts]
            weights = panel + turn * (self.unrolled.size * step_stride)
            sums = [[variable.get() for variable in line] for line in variables]
            for steps, accumulate in products.phases(self.unrolled.size):
                lines = [Row(weights + step * step_stride, column_stride) for step in steps]
                factors = [
                    [part for line in lines for part in products.factor(code, line.load(code, *vector))]
                    for vector in vectors
                ]
                for at, source in enumerate(sources):
                    scalar = [
                        part
                        for step in steps
                        for part in products.scalar(code, source + offset_of(self.unrolled, step))
                    ]
                    sums[at] = [
                        accumulate(code, total, scalar, factor) for factor, total in zip(factors, sums[at], strict=True)
                    ]
            for variable, total in zip(chain(*variables), chain(*sums), strict=True):
                variable.set(total)
            if self.schedule.prefetch:
                self._prefetch(panel, turns, turn, row)
        return [[variable.get() for variable in line] for line in variables]

    def _prefetch(self, panel: Address, turns: tuple[Index, Index], turn: Value, row: Index) -> None:
        """The next block of weights follows this one in memory. Each turn of each tile fetches an equal share of it."""
        schedule, (first, last) = self.schedule, turns
        turn_bytes = self.unrolled.size * schedule.tile_columns * panel.dtype.itemsize
        share = ceil_div(turn_bytes, ceil_div(min(schedule.task_rows, self.kernel.rows), schedule.tile_rows))
        tile = (row - self.first_row) // schedule.tile_rows
        ahead = panel.as_type(UINT8) + (last * turn_bytes + (tile * self.turns - first) * share) + turn * share
        for line in range(0, round_up(share, CACHE_LINE), CACHE_LINE):
            (ahead + line).prefetch(level=2)

    def _finish_block(self, sums: Tile, first_turn: Value, row: Index, column: Index, vectors: Vectors) -> None:
        code, width = self.code, self.schedule.tile_columns
        if not self.is_blocked and weight_of(self.kernel.epilogue) <= _HEAVIEST_UNROLLED_EPILOGUE:
            for at, line in enumerate(sums):
                self.store_row(line, row + at, column, vectors)
            return
        held = self.held_sums + (row - self.first_row) * width if self.is_blocked else self.held_sums
        slots = [held + (at * width + start) for at in range(len(sums)) for start, _ in vectors]
        totals = [code.variable(total) for total in chain(*sums)]
        with code.when(first_turn > 0):
            for slot, total in zip(slots, totals, strict=True) if self.is_blocked else ():
                total.set(total.get() + slot.load(code.lanes))
        for slot, total in zip(slots, totals, strict=True):
            slot.store(total.get())
        with code.when(first_turn + self.turns >= self.looped.size), code.loop(0, len(sums)) as index:
            self.store_row(
                [(held + index * width + start).load(code.lanes) for start, _ in vectors], row + index, column, vectors
            )

    def store_row(self, sums: list[Value], row: Index, column: Index, vectors: Vectors) -> None:
        kernel = self.kernel
        outer = zip(self.starts[kernel.outer], kernel.operands[kernel.outer], strict=True)
        rows = [Row.of(start, layout.pick(range(kernel.batch_rank, len(layout.shape))), row) for start, layout in outer]
        for (start, count), total in zip(vectors, sums, strict=True):
            store_with_epilogue(self.code, kernel.epilogue, total, rows, column + start, count)
