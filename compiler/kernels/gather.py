"""Looks entries up in a table. An index out of range makes the kernel fail; it is never followed."""

from collections.abc import Sequence
from dataclasses import dataclass

from compiler.kernels.address import Address
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import TASK_ELEMENTS, Kernel, Row, ceil_div
from compiler.kernels.values import INDEX, Value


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
            index = indices.start.load().to(INDEX)
            index = (index + self.entries).where(index < 0, index)
            is_valid = (index >= 0) & (index < self.entries)
            code.result.set(code.result.get().where(is_valid, 1))
            entry = Row(table.start + index.where(is_valid, 0) * self.entry_stride, table.stride)
            for column, count in code.pieces(self.operands[-1].shape[-1], code.lanes):
                result.store(entry.load(code, column, count), column, count)
