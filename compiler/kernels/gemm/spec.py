"""What a GEMM kernel computes, and one task's share of that.

result[b, r, c] is the sum over k of left[b, r, k] * right[b, k, c]. Batch, row and K may each be several strided axes.
A conv's rows are its output pixels and its K is its taps and channels, so it reads the image in place.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Generic, TypeVar

from compiler.ir.graph import FLOAT32
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.epilogue import Row, Sum, store_with_epilogue
from compiler.kernels.gemm.method import TRIPLES_A_K_STEP, Method
from compiler.kernels.gemm.products import Products
from compiler.kernels.gemm.schedule import Schedule
from compiler.kernels.kernel import Operand, ceil_div, round_up
from compiler.llvm.address import Address, offset_of
from compiler.llvm.emitter import Emitter
from compiler.llvm.values import Index, Value

_Item = TypeVar("_Item")
_Other = TypeVar("_Other")
_UNROLL = 4  # terms in a k-step; more only fills the instruction cache
_LONGEST_UNROLL = 24  # where the innermost axes are short, as with 3 colour channels, they are unrolled whole


@dataclass(frozen=True)
class GemmOperands(Generic[_Item]):
    """One item, such as a layout or an address, for each operand. They iterate in the order that the kernel takes."""

    left: _Item  # [batch..., rows..., K...]
    right: _Item  # [batch..., K, columns], or once it is in panels, [batch..., panels, K, width]
    result: _Item  # [batch..., rows..., columns]
    scaling: tuple[_Item, ...] = ()  # the tables of `EquilibratedWeights`, each [batch..., entries]
    prologue_inputs: tuple[_Item, ...] = ()  # shaped like left
    epilogue_inputs: tuple[_Item, ...] = ()  # shaped like the result

    def __iter__(self) -> Iterator[_Item]:
        return iter((self.left, self.right, *self.scaling, *self.prologue_inputs, *self.epilogue_inputs, self.result))

    def with_items(self, items: Iterable[_Other]) -> "GemmOperands[_Other]":
        """Names other items, which come in the same order."""
        left, right, *others, result = items
        rest = iter(others)
        groups = (self.scaling, self.prologue_inputs, self.epilogue_inputs)
        return GemmOperands(left, right, result, *(tuple(islice(rest, len(group))) for group in groups))


@dataclass(frozen=True)
class GemmSpec:
    layouts: GemmOperands[Layout]
    method: Method
    products: Products
    schedule: Schedule
    prologue: Program
    epilogue: Program
    sample_rows: int | None  # under Strassen's method, where an odd last row of a sample is paired with itself

    @property
    def batch_rank(self) -> int:
        return len(self.layouts.right.shape) - 3

    @property
    def rows(self) -> int:
        rows = math.prod(self.layouts.result.shape[self.batch_rank : -1])
        return rows // self.sample_rows * round_up(self.sample_rows, 2) if self.sample_rows else rows

    @property
    def columns(self) -> int:
        return self.layouts.result.shape[-1]

    @property
    def panel_width(self) -> int:
        return self.layouts.right.shape[-1]

    @property
    def grid(self) -> tuple[int, int]:
        """Tasks down and across one matrix of the result."""
        return ceil_div(self.rows, self.schedule.task_rows), ceil_div(self.columns, self.schedule.task_columns)

    @property
    def k_axes(self) -> Layout:
        """Of the left operand, before any packing."""
        left = self.layouts.left
        axes = left.pick(range(len(self.layouts.result.shape) - 1, len(left.shape))).merged()
        return axes.with_axes(axes.axes or [(1, 0)])

    @cached_property
    def k_loop(self) -> tuple[Layout, Layout]:
        """Where in a row the microkernel reads: the start of each k-step, and the terms that are unrolled in one."""
        packed_k = self.layouts.right.shape[-2]
        if self.method.is_equilibrated:
            starts = Layout((packed_k // (3 * TRIPLES_A_K_STEP),), (TRIPLES_A_K_STEP,), FLOAT32)
            return starts, Layout((TRIPLES_A_K_STEP, 3), (1, self.schedule.block_k // 3), FLOAT32)
        row = Layout((packed_k,), (1,), FLOAT32) if self.method.is_packed else self.k_axes
        looped = row.axes
        unrolled: list[tuple[int, int]] = []
        while looped and looped[-1][0] * math.prod(extent for extent, _ in unrolled) <= _LONGEST_UNROLL:
            unrolled.insert(0, looped.pop())
        if looped and not unrolled:
            extent, stride = looped.pop()
            factor = max(factor for factor in range(1, _UNROLL + 1) if extent % factor == 0)
            looped, unrolled = [*looped, (extent // factor, stride * factor)], [(factor, stride)]
        return row.with_axes(looped), row.with_axes(unrolled)

    @property
    def k_steps(self) -> int:
        return self.k_loop[0].size

    @property
    def unroll(self) -> int:
        return self.k_loop[1].size

    @property
    def subproduct_steps(self) -> int:
        return self.k_steps // self.method.subproducts

    @property
    def block_steps(self) -> int:
        """The k-steps that a tile sums in registers before the next tile has its turn."""
        return min(ceil_div(self.schedule.block_k, self.unroll), self.subproduct_steps)

    @property
    def is_blocked(self) -> bool:
        return self.block_steps < self.k_steps


@dataclass(frozen=True)
class Panel:
    """The right operand's columns for one column of tiles."""

    start: Address
    column: Index
    vectors: list[tuple[int, int]]  # where each starts, and how many lanes it uses


@dataclass(frozen=True)
class Block:
    """A range of k-steps."""

    start: Value
    stop: Value


class GemmTask:
    """The rows and columns of one matrix that a task computes, and the addresses of its operands."""

    def __init__(self, spec: GemmSpec, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        self.spec, self.code = spec, code
        row_blocks, column_blocks = spec.grid
        self.first_row = task // column_blocks % row_blocks * spec.schedule.task_rows
        self.first_column = task % column_blocks * spec.schedule.task_columns
        batch, batch_axes = task // (row_blocks * column_blocks), range(spec.batch_rank)
        self.operands = spec.layouts.with_items(
            Operand(start + offset_of(layout.pick(batch_axes), batch), layout)
            for start, layout in zip(addresses, spec.layouts, strict=True)
        )
        self.row_stop = (self.first_row + spec.schedule.task_rows).at_most(spec.rows)

    def row_start(self, operand: Operand, row: Index) -> Address:
        if (rows := self.spec.sample_rows) and rows % 2:
            row = row // (rows + 1) * rows + self.code.index(row % (rows + 1)).at_most(rows - 1)
        row_axes = range(self.spec.batch_rank, len(self.spec.layouts.result.shape) - 1)
        return operand.start + offset_of(operand.layout.pick(row_axes), row)

    def sums(self, totals: list[Value], row: Index, panel: Panel) -> list[Sum]:
        """A row's finished vectors, each with the place where it goes."""
        operands = (*self.operands.epilogue_inputs, self.operands.result)
        rows = [Row(self.row_start(operand, row), operand.layout.strides[-1]) for operand in operands]
        pairs = zip(panel.vectors, totals, strict=True)
        return [Sum(total, rows, panel.column + start, count) for (start, count), total in pairs]

    def store(self, sums: list[Sum]) -> None:
        store_with_epilogue(self.code, self.spec.epilogue, sums)
