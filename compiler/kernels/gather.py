"""Reads and updates the entries of a table. An index out of range makes the kernel fail; it is never followed."""

from collections.abc import Sequence
from dataclasses import dataclass

from compiler.ir.ops import Gather
from compiler.ir.program import Program
from compiler.kernels.buffers import BufferView
from compiler.kernels.epilogue import Row
from compiler.kernels.kernel import TASK_ELEMENTS, Kernel, Launch, ceil_div, emit_whole, layouts_of
from compiler.kernels.pointwise import PointwiseLoop
from compiler.llvm.address import Address, offset_of
from compiler.llvm.emitter import Emitter
from compiler.llvm.functions import EMITTERS
from compiler.llvm.values import INDEX, Value


@dataclass(frozen=True)
class Lookup(Kernel):
    """The operands are entry 0 of the table, the indices and the result, all spread to the shape [rows..., columns]."""

    kind = "gather"
    entries: int
    entry_stride: int

    @property
    def _rows(self) -> int:
        return self.operands[-1].size // self.operands[-1].shape[-1]

    @property
    def _task_rows(self) -> int:
        return ceil_div(TASK_ELEMENTS, self.operands[-1].shape[-1])

    @property
    def tasks(self) -> int:
        return ceil_div(self._rows, self._task_rows)

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        with code.loop(task * self._task_rows, ((task + 1) * self._task_rows).at_most(self._rows)) as row:
            table, indices, result = (Row.of(*operand, row) for operand in zip(addresses, self.operands, strict=True))
            # Where the index changes along the row, each element is looked up by itself.
            each = code.with_lanes(1) if indices.stride else code
            shared = _checked(code, indices.start.load(), self.entries)
            for column, count in code.pieces(self.operands[-1].shape[-1], each.lanes):
                index = _checked(code, indices.load(each, column, count), self.entries) if indices.stride else shared
                result.store(
                    Row(table.start + index * self.entry_stride, table.stride).load(each, column, count), column, count
                )


@dataclass(frozen=True)
class Update(Kernel):
    """The operands are a table, indices, updates and the result. One task, because updates to one entry are ordered."""

    kind = "scatter"
    function: str | None

    @property
    def tasks(self) -> int:
        return 1

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        table, indices, updates, result = self.operands
        emit_whole(PointwiseLoop.over([table, result], Program.identity(table.dtype)), code, addresses[::3])
        with code.loop(0, indices.size) as row:
            index = _checked(code, (addresses[1] + offset_of(indices, row)).load(), table.shape[0])
            update, entry = Row.of(addresses[2], updates, row), Row.of(addresses[3], result, index)
            for column, count in code.pieces(table.shape[1], code.lanes):
                value = update.load(code, column, count)
                if self.function:
                    value = EMITTERS[self.function](entry.load(code, column, count), value)
                entry.store(value, column, count)


def _checked(code: Emitter, index: Value, entries: int) -> Value:
    """The index from the front. One that is out of range fails the kernel, and stands for entry 0."""
    index = index.to(INDEX)
    index = (index + entries).where(index < 0, index)
    is_valid = (index >= 0) & (index < entries)
    code.result.set(code.result.get().where(is_valid, 1))
    return index.where(is_valid, 0)


def lower_gather(op: Gather, table: BufferView, indices: BufferView, result: BufferView) -> Launch:
    def still(axes: list[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(extent, 0) for extent, _ in axes]

    before, ((entries, entry_stride), *after) = table.layout.axes[: op.axis], table.layout.axes[op.axis :]
    column = [] if result.layout.shape else [(1, 0)]
    views = [
        table.seen_as(table.layout.with_axes(before + still(indices.layout.axes) + after + column)),
        indices.seen_as(indices.layout.with_axes(still(before) + indices.layout.axes + still(after) + column)),
        result.seen_as(result.layout.with_axes(result.layout.axes + column)),
    ]
    return Launch(Lookup(layouts_of(views), entries, entry_stride), views)
