"""A scalar program over strided operands: elementwise chains, reductions, softmax, the norms, and copies."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from compiler.ir.functions import neutral_element
from compiler.ir.graph import FLOAT32, FLOAT64, Shape
from compiler.ir.layout import Layout, merge_axes
from compiler.ir.program import Argument, Call, Program, Reduction
from compiler.ir.views import broadcast_shape
from compiler.kernels.epilogue import Row
from compiler.kernels.kernel import LONGEST_FLOAT32_SUM, TASK_ELEMENTS, Kernel, ceil_div, round_up
from compiler.llvm.address import Address, first_lanes, offset_of
from compiler.llvm.emitter import Emitter
from compiler.llvm.functions import EMITTERS, emit_instructions
from compiler.llvm.lanes import across_lanes
from compiler.llvm.values import Index, Value

_LARGEST_STASH = 1 << 16  # bytes of scratch for the values that a later sweep would compute again
_WIDEST_VECTOR = 64
_FEWEST_LANES = 4


@dataclass(frozen=True)
class PointwiseLoop(Kernel):
    """Every operand is [rows..., terms..., columns]. Reductions run over the terms, and the columns if `across`."""

    kind = "pointwise"
    program: Program
    row_rank: int
    across: bool

    @staticmethod
    def over(operands: Sequence[Layout], program: Program, axes: Shape = ()) -> "PointwiseLoop":
        domain = broadcast_shape(*(operand.shape for operand in operands))
        # Vectors follow the result where it is full-sized, because a scattered store costs more than a gathered load.
        lead = max(reversed(operands), key=lambda operand: operand.size)
        order = sorted(range(len(domain)), key=lambda axis: -abs(lead.strides[axis]) or -math.inf)
        order = [axis for axis in order if domain[axis] > 1]
        spread = [operand.broadcast(domain) for operand in operands]
        kept = merge_axes([operand.pick(axis for axis in order if axis not in axes) for operand in spread])
        reduced = merge_axes([operand.pick(axis for axis in order if axis in axes) for operand in spread])
        if not axes and len(kept[0].shape) > 1 and kept[0].shape[-1] < _FEWEST_LANES < kept[0].shape[-2]:
            # Strided vectors along the next axis beat vectors that are nearly empty.
            reduced = [operand.pick([-1]) for operand in kept]
            kept = [operand.with_axes(operand.axes[:-1]) for operand in kept]
        across = bool(order) and order[-1] in axes
        arranged = []
        for rows, terms in zip(kept, reduced, strict=True):
            axes_in_order = (
                rows.axes + terms.axes if across else rows.axes[:-1] + terms.axes + (rows.axes[-1:] or [(1, 0)])
            )
            arranged.append(rows.with_axes(axes_in_order))
        return PointwiseLoop(tuple(arranged), program, max(len(kept[0].shape) - (not across), 0), across)

    @property
    def rows(self) -> int:
        return math.prod(self.operands[0].shape[: self.row_rank])

    @property
    def terms(self) -> int:
        return math.prod(self.operands[0].shape[self.row_rank : -1])

    @property
    def columns(self) -> int:
        return self.operands[0].shape[-1]

    @cached_property
    def task_shape(self) -> tuple[int, int]:
        columns = (
            self.columns
            if self.across
            else min(round_up(ceil_div(TASK_ELEMENTS, self.terms), _WIDEST_VECTOR), self.columns)
        )
        return ceil_div(TASK_ELEMENTS, columns * self.terms), round_up(columns, _WIDEST_VECTOR)

    @property
    def tasks(self) -> int:
        return ceil_div(self.rows, self.task_shape[0]) * ceil_div(self.columns, self.task_shape[1])

    def _gains_from(self, lanes: int) -> bool:
        """Several vectors at once hide the latency of a sum or a long program, but make a row's tail dearer."""
        is_chain = self.across or not self.program.is_light
        is_dense = all(layout.strides[-1] in (0, 1) for layout in self.operands)
        fills = self.columns % lanes == 0 or self.columns >= 8 * lanes
        return is_chain and is_dense and fills and _FEWEST_LANES < lanes <= _WIDEST_VECTOR

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        code = code.widened_for(instruction.dtype for instruction in self.program.instructions)
        while code.lanes < 4 * code.target.lanes and self._gains_from(2 * code.lanes):
            code = code.with_lanes(2 * code.lanes)
        task_rows, task_columns = self.task_shape
        column_blocks = ceil_div(self.columns, task_columns)
        first_row, first_column = task // column_blocks * task_rows, task % column_blocks * task_columns
        with code.loop(first_row, (first_row + task_rows).at_most(self.rows)) as row:
            operands = zip(addresses, self.operands, strict=True)
            starts = [start + offset_of(layout.pick(range(self.row_rank)), row) for start, layout in operands]
            if self.across:
                _RowWriter(self, code, starts, 0, 1).write()
            else:
                for column, count in code.pieces(self.columns, code.lanes, first_column, first_column + task_columns):
                    _RowWriter(self, code, starts, column, count).write()


@dataclass(frozen=True)
class _Term:
    """One vector of a sweep."""

    rows: list[Row]
    column: Index
    count: int
    position: Index  # in a stash


class _RowWriter:
    """Sweeps the terms once for each reduction and once for the result. What is constant is computed in between."""

    def __init__(self, kernel: PointwiseLoop, code: Emitter, starts: list[Address], column: Index, count: int) -> None:
        self.kernel, self.code, self.program = kernel, code, kernel.program
        self.layouts = [layout.pick(range(kernel.row_rank, len(layout.shape))) for layout in kernel.operands]
        self.starts = starts
        self.fixed = _Term(
            [Row(start, layout.strides[-1]) for start, layout in zip(starts, self.layouts, strict=True)],
            column,
            count,
            0,
        )
        self.values: dict[int, Value] = {}
        self.stashes: dict[int, Address] = {}
        self.stash_width = round_up(kernel.columns, code.lanes) if kernel.across else code.lanes

    def _varies(self, operand: int) -> bool:
        return any(self.layouts[operand].strides[: None if self.kernel.across else -1])

    def write(self) -> None:
        for position, instruction in enumerate(self.program.instructions):
            if isinstance(instruction, Reduction):
                self.values[position] = self._reduce(instruction)
            elif all(operand in self.values for operand in instruction.operands) and not (
                isinstance(instruction, Argument) and self._varies(instruction.index)
            ):
                emit_instructions(self.code, self.program, [position], self.values, self._loader(self.fixed))
        for term in self._sweep() if self._varies(-1) else [self.fixed]:
            term.rows[-1].store(self._compute(len(self.program.instructions) - 1, term), term.column, term.count)

    def _sweep(self) -> Iterator[_Term]:
        with self.code.loop(0, self.kernel.terms) as term:
            rows = [Row.of(start, layout, term) for start, layout in zip(self.starts, self.layouts, strict=True)]
            if self.kernel.across:
                for column, count in self.code.pieces(self.kernel.columns, self.code.lanes):
                    yield _Term(rows, column, count, term * self.stash_width + column)
            else:
                yield _Term(rows, self.fixed.column, self.fixed.count, term * self.stash_width)

    def _loader(self, term: _Term) -> Callable[[int], Value]:
        return lambda operand: term.rows[operand].load(self.code, term.column, term.count)

    def _compute(self, position: int, term: _Term) -> Value:
        values = self.values | {at: (stash + term.position).load(self.code.lanes) for at, stash in self.stashes.items()}
        emit_instructions(
            self.code, self.program, self.program.needed_for(position, values), values, self._loader(term)
        )
        return values[position]

    def _new_stash(self, position: int) -> Address | None:
        instruction, elements = self.program.instructions[position], self.kernel.terms * self.stash_width
        is_reused = sum(position in other.operands for other in self.program.instructions) > 1
        fits = (len(self.stashes) + 1) * elements * instruction.dtype.itemsize <= _LARGEST_STASH
        wanted = isinstance(instruction, Call) and is_reused and position not in self.stashes
        return self.code.scratch(elements, instruction.dtype) if wanted and fits else None

    def _reduce(self, instruction: Reduction) -> Value:
        code, (operand,), combine = self.code, instruction.operands, EMITTERS[instruction.function]
        is_long = self.kernel.terms * self.stash_width > LONGEST_FLOAT32_SUM * code.lanes
        dtype = (
            FLOAT64 if is_long and instruction.function == "add" and instruction.dtype == FLOAT32 else instruction.dtype
        )
        neutral = code.vector(neutral_element(instruction.function, dtype), dtype)
        total, stash = code.variable(neutral), self._new_stash(operand)
        for term in self._sweep():
            value = self._compute(operand, term)
            if stash:
                (stash + term.position).store(value)
            value = value.to(dtype)
            if self.kernel.across and term.count < code.lanes:
                value = value.where(first_lanes(code.builder, term.count, code.lanes), neutral)
            total.set(combine(value, total.get()))
        if stash:
            self.stashes[operand] = stash
        return (across_lanes(combine, total.get()) if self.kernel.across else total.get()).to(instruction.dtype)
