"""Where the microkernel reads the left operand: in place, or from a copy that each task packs first."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from compiler.ir.graph import FLOAT32
from compiler.kernels.epilogue import Row
from compiler.kernels.gemm.method import TRIPLES_A_K_STEP
from compiler.kernels.gemm.spec import Block, GemmTask
from compiler.kernels.kernel import ceil_div, odd_lines
from compiler.llvm.address import Address, first_lanes, offset_of
from compiler.llvm.functions import emit_program
from compiler.llvm.values import Index, Value
from compiler.target import CACHE_LINE


class LeftRows(Protocol):
    def starts(self, row: Index, count: int) -> list[Address]:
        """Of the rows that a tile multiplies, for `count` rows of the result."""

    def offset(self, block: Block, step: Value) -> Index:
        """Of a k-step, from its row's start."""

    def prefetch(self, block: Block, step: Value, row: Index) -> None:
        """One k-step's share of the next tile's rows, where the CPU would not fetch them by itself."""
        return


class UnpackedRows(LeftRows):
    def __init__(self, task: GemmTask) -> None:
        self._task, (self._steps, _) = task, task.spec.k_loop
        # One load is cheaper than taking a k-step apart into taps and channels.
        self._table = task.code.table(self._steps.offsets()) if len(self._steps.shape) > 1 else None

    def starts(self, row: Index, count: int) -> list[Address]:
        return [self._task.row_start(self._task.operands.left, row + at) for at in range(count)]

    def offset(self, block: Block, step: Value) -> Index:
        return (self._table + step).load() if self._table else offset_of(self._steps, step)


class PackedRows(LeftRows):
    """[rows, K], after the prologue and any rounding to bfloat16."""

    def __init__(self, task: GemmTask) -> None:
        self._task, self._k = task, task.spec.layouts.right.shape[-2]
        self._pitch = odd_lines(self._k)
        self._copy = task.code.scratch(task.spec.schedule.task_rows * self._pitch, FLOAT32)

    def starts(self, row: Index, count: int) -> list[Address]:
        first = self._copy + (row - self._task.first_row) * self._pitch
        return [first + at * self._pitch for at in range(count)]

    def offset(self, block: Block, step: Value) -> Index:
        return offset_of(self._task.spec.k_loop[0], step)

    def pack_tile(self, top: Value) -> None:
        task, products = self._task, self._task.spec.products
        rows = [top + at for at in range(task.spec.schedule.tile_rows)]
        copies = self.starts(top, len(rows))
        for position, _, values in read_rows(task, rows, self._k * products.terms):
            for copy, value in zip(copies, values, strict=True):
                packed = products.packed(task.code, value)
                (copy.as_type(packed.dtype) + position).store(packed)


class PackedTriples(LeftRows):
    """[subproducts, blocks of K, rows, 3, triples], so that the tiles read it as one stream.

    A triple is the elements at one position in each third of a row. Paired products pair the first two.
    """

    def __init__(self, task: GemmTask) -> None:
        spec, self._task = task.spec, task
        self._pitch = spec.schedule.block_k
        self._block_triples = self._pitch // 3
        self._block_stride = spec.schedule.task_rows // spec.method.fold * self._pitch
        blocks = ceil_div(spec.subproduct_steps * TRIPLES_A_K_STEP, self._block_triples)
        self.subproduct_stride = blocks * self._block_stride
        self._copy = task.code.scratch(spec.method.subproducts * self.subproduct_stride, FLOAT32)

    def starts(self, row: Index, count: int) -> list[Address]:
        fold = self._task.spec.method.fold
        first = self._copy + (row - self._task.first_row) // fold * self._pitch
        return [first + at * self._pitch for at in range(count // fold)]

    def offset(self, block: Block, step: Value) -> Index:
        spec = self._task.spec
        subproduct = block.start // spec.subproduct_steps * self.subproduct_stride
        start = subproduct + block.start % spec.subproduct_steps // spec.block_steps * self._block_stride
        return start + (step - block.start) * TRIPLES_A_K_STEP

    def prefetch(self, block: Block, step: Value, row: Index) -> None:
        spec = self._task.spec
        height = spec.schedule.tile_rows // spec.method.fold
        share = height * spec.unroll
        next_tile = self.starts(row, spec.method.fold)[0] + height * self._pitch + self.offset(block, block.start)
        for element in range(0, share, CACHE_LINE // FLOAT32.itemsize):
            (next_tile + block.start * -share + step * share + element).prefetch()

    def store(self, triples: Sequence[Value], row: Address, position: Index) -> Value:
        """Stores a vector of triples, and gives the terms x0 x1 of their pairs."""
        start = row + (position // self._block_triples * self._block_stride + position % self._block_triples)
        for third, value in enumerate(triples):
            (start + third * self._block_triples).store(value)
        return triples[0] * triples[1]


def read_rows(task: GemmTask, rows: Sequence[Value], padded_k: int) -> Iterator[tuple[Index, int, list[Value]]]:
    """Walks along several rows at once, giving each vector's position, its count, and its values after the prologue.

    Lanes past the count are 0, as is the rest up to `padded_k`. Rows past the task's end repeat its last.
    """
    code, k_axes, others = task.code, task.spec.k_axes, task.operands.prologue_inputs
    operands = [task.operands.left, *others]
    starts = [[task.row_start(operand, row.at_most(task.row_stop - 1)) for operand in operands] for row in rows]
    strides = [k_axes.strides[-1], *(operand.layout.strides[-1] for operand in others)]
    run, zero = k_axes.shape[-1], code.vector(0, FLOAT32)
    with code.loop(0, k_axes.size // run) as tap:
        offset = offset_of(k_axes.pick(range(len(k_axes.shape) - 1)), tap)
        for column, count in code.pieces(run, code.lanes):
            values = []
            for row in starts:
                lines = [Row(start + offset, stride) for start, stride in zip(row, strides, strict=True)]
                value = emit_program(code, task.spec.prologue, [line.load(code, column, count) for line in lines])
                values.append(value.where(first_lanes(code.builder, count, code.lanes), zero))
            yield tap * run + column, count, values
    for position in range(k_axes.size, padded_k, code.lanes):
        yield position, 0, [zero] * len(rows)
