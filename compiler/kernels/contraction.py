"""The register-tiled kernel of every matmul and conv: result[b, r, c] = sum over d of left[b, r, d] * right[b, d, c].

Batch, row and depth may each be several strided axes. A conv's rows are its output pixels and its depth is its taps and
channels, so it reads the image in place.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from compiler.ir.graph import BFLOAT16, UINT8, DType
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.address import Address, offset_of
from compiler.kernels.contraction_schedule import Schedule
from compiler.kernels.emitter import Emitter, Variable
from compiler.kernels.functions import LIGHT_PROGRAM, weight_of
from compiler.kernels.kernel import Kernel, ceil_div, round_up
from compiler.kernels.products import BrainProducts, PairProducts, Products
from compiler.kernels.rows import Row, Sum, store_with_epilogue
from compiler.kernels.storage import CACHE_LINE
from compiler.kernels.values import Index, Value

_UNROLL = 4  # steps in depth for each turn of the loop; more only fills the instruction cache
_LONGEST_UNROLL = 24  # where the innermost axes are short, as with 3 colour channels, they are unrolled whole

_LEAST_AHEAD = 12 << 10  # bytes of weights: those that are used while one arrives from memory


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
    def product_dtype(self) -> DType:
        return BFLOAT16 if isinstance(self.products, BrainProducts) else super().product_dtype

    @property
    def applied_passes(self) -> set[str]:
        return {"pair_products"} if isinstance(self.products, PairProducts) else set()

    @property
    def grid(self) -> tuple[int, int]:
        return ceil_div(self.rows, self.schedule.task_rows), ceil_div(self.columns, self.schedule.task_columns)

    @property
    def tasks(self) -> int:
        return math.prod(self.operands[-1].shape[: self.batch_rank]) * math.prod(self.grid)

    @property
    def left_depth(self) -> Layout:
        left = self.operands[0]
        depth = left.pick(range(len(self.operands[-1].shape) - 1, len(left.shape))).merged()
        return depth.with_axes(depth.axes or [(1, 0)])

    @property
    def steps(self) -> Layout:
        """Where the left operand's depth is read while multiplying."""
        return self.left_depth

    @cached_property
    def depth_split(self) -> tuple[Layout, Layout]:
        """The left operand's depth, as the axes that are looped over and those that are unrolled."""
        left = self.steps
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
Tile = list[list[Variable]]


class TaskWriter:
    fold = 1  # rows of the result for each row of a tile's sums, and likewise columns
    passes = 1  # equal parts of the depth, each with sums of its own
    unrolls_epilogue = True

    def __init__(self, kernel: Contraction, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        self.kernel, self.code, self.schedule = kernel, code, kernel.schedule
        row_blocks, column_blocks = kernel.grid
        self.first_row = task // column_blocks % row_blocks * self.schedule.task_rows
        self.first_column = task % column_blocks * self.schedule.task_columns
        batch, batch_axes = task // (row_blocks * column_blocks), range(kernel.batch_rank)
        operands = zip(addresses, kernel.operands, strict=True)
        self.starts = [start + offset_of(layout.pick(batch_axes), batch) for start, layout in operands]
        self.last_row = (self.first_row + self.schedule.task_rows).at_most(kernel.rows)
        self.looped, self.unrolled = kernel.depth_split
        self.pass_turns = self.looped.size // self.passes
        self.turns = min(ceil_div(self.schedule.block_depth, self.unrolled.size), self.pass_turns)  # in one block
        self.is_blocked = self.turns < self.looped.size
        held_rows = self.schedule.task_rows if self.is_blocked else self.schedule.tile_rows
        self.is_heavy = weight_of(kernel.epilogue) > LIGHT_PROGRAM
        self.width = kernel.operands[1].shape[-1]
        self.held_stride = held_rows // self.fold * self.width + code.lanes
        self.held_sums = code.scratch(self.passes * self.held_stride, kernel.products.sums)

    def row_start(self, operand: int, row: Index) -> Address:
        row_axes = range(self.kernel.batch_rank, len(self.kernel.operands[-1].shape) - 1)
        return self.starts[operand] + offset_of(self.kernel.operands[operand].pick(row_axes), row)

    def left_rows(self, row: Index, count: int) -> list[Address]:
        return [self.row_start(0, row + at) for at in range(count)]

    @cached_property
    def _turn_offsets(self) -> Address:
        return self.code.table(self.looped.offsets())

    def turn_offset(self, turn: Value, first: Index) -> Index:
        """Along a left row, for a turn of the block that starts at `first`."""
        # One load is cheaper than taking the turn apart into taps and channels.
        return (self._turn_offsets + turn).load() if len(self.looped.shape) > 1 else offset_of(self.looped, turn)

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
        summed = vectors if self.fold == 1 else [(start // self.fold, code.lanes) for start, _ in vectors[:: self.fold]]
        zero = code.vector(0, kernel.products.sums)
        with (
            code.loop(0, self.looped.size, self.pass_turns) as start,
            code.loop(0, self.pass_turns, self.turns) as step,
        ):
            first, last = start + step, start + (step + self.turns).at_most(self.pass_turns)
            for row, height in code.pieces(
                kernel.rows, schedule.tile_rows, self.first_row, self.first_row + schedule.task_rows
            ):
                starts = self.left_rows(row, height)
                tile = [[code.variable(zero) for _ in summed] for _ in starts]
                with code.loop(first, last) as turn:
                    offset = self.turn_offset(turn, first)
                    self._add_turn(tile, [source + offset for source in starts], panel, turn, summed)
                    self.prefetch(panel, first, last, turn, row)
                self._finish_block(tile, first, last, row, column, vectors)

    def _add_turn(self, tile: Tile, sources: list[Address], panel: Address, turn: Value, vectors: Vectors) -> None:
        products = self.kernel.products
        code, (*_, step_stride, column_stride) = self.code, self.kernel.operands[1].strides
        weights, offsets = panel + turn * (self.unrolled.size * step_stride), self.unrolled.offsets().tolist()
        sums = [[variable.get() for variable in line] for line in tile]
        for steps, accumulate in products.phases(self.unrolled.size):
            lines = [Row(weights + step * step_stride, column_stride) for step in steps]
            factors = [
                [part for line in lines for part in products.factor(code, line.load(code, *vector))]
                for vector in vectors
            ]
            for at, source in enumerate(sources):
                scalar = [part for step in steps for part in products.scalar(code, source + offsets[step])]
                sums[at] = [
                    accumulate(code, total, scalar, factor) for factor, total in zip(factors, sums[at], strict=True)
                ]
        for variable, total in zip(chain(*tile), chain(*sums), strict=True):
            variable.set(total)

    def prefetch(self, panel: Address, first: Value, last: Value, turn: Value, row: Index) -> None:
        """Fetches the weights that lie a block ahead in memory. Each turn of each tile takes an equal share."""
        schedule = self.schedule
        if not schedule.prefetch:
            return
        turn_bytes = self.unrolled.size * self.width * panel.dtype.itemsize
        last_rows = (self.kernel.rows - 1) % schedule.task_rows + 1  # the last task has the fewest tiles to do it in
        fewest_rows = max(last_rows, min(schedule.task_rows, self.kernel.rows) // 2)
        share = ceil_div(turn_bytes, ceil_div(fewest_rows, schedule.tile_rows))
        tile = (row - self.first_row) // schedule.tile_rows
        ahead = (
            panel.as_type(UINT8)
            + (
                first * turn_bytes
                + max(self.turns * turn_bytes, _LEAST_AHEAD)
                + (tile * (last - first) - first) * share
            )
            + turn * share
        )
        for line in range(0, round_up(share, CACHE_LINE), CACHE_LINE):
            (ahead + line).prefetch()

    def _finish_block(self, tile: Tile, first: Value, last: Value, row: Index, column: Index, vectors: Vectors) -> None:
        code = self.code
        if self.unrolls_epilogue and not self.is_heavy and not self.is_blocked:
            for at, line in enumerate(tile):
                self.store(self.finished([total.get() for total in line], row + at, column, vectors))
            return
        held = self.held_sums + (row - self.first_row) // self.fold * self.width if self.is_blocked else self.held_sums
        own = held + first // self.pass_turns * self.held_stride if self.passes > 1 else held
        slots = [own + (at * self.width + v * code.lanes) for at, line in enumerate(tile) for v in range(len(line))]
        with code.when(first % self.pass_turns > 0):
            for slot, total in zip(slots, chain(*tile), strict=True) if self.turns < self.pass_turns else ():
                total.set(total.get() + slot.load(code.lanes))
        for slot, total in zip(slots, chain(*tile), strict=True):
            slot.store(total.get())
        with code.when(last >= self.looped.size):
            self.store_tile(held, tile, row, column, vectors)

    def store_tile(self, held: Address, tile: Tile, row: Index, column: Index, vectors: Vectors) -> None:
        code = self.code
        together = max(code.target.registers // 4 // len(vectors), 1) if self.is_heavy else 1
        for first, count in code.pieces(len(tile), together):
            sums: list[Sum] = []
            for at in (first + offset for offset in range(count)):
                totals = [(held + at * self.width + start).load(code.lanes) for start, _ in vectors]
                sums += self.finished(totals, row + at, column, vectors)
            self.store(sums)

    def finished(self, totals: list[Value], row: Index, column: Index, vectors: Vectors) -> list[Sum]:
        operands = self.kernel.operands
        outer = range(len(operands))[self.kernel.outer]
        rows = [Row(self.row_start(at, row), operands[at].strides[-1]) for at in outer]
        return [Sum(total, rows, column + start, count) for (start, count), total in zip(vectors, totals, strict=True)]

    def store(self, sums: list[Sum]) -> None:
        store_with_epilogue(self.code, self.kernel.epilogue, sums)
