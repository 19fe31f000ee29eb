"""Vectors along the last axis of an operand, and their way through an epilogue into the result."""

from collections.abc import Sequence
from dataclasses import dataclass

from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.llvm.address import Address, offset_of
from compiler.llvm.emitter import Emitter
from compiler.llvm.functions import emit_program
from compiler.llvm.lanes import joined, parts_of
from compiler.llvm.values import Index, Value


@dataclass(frozen=True)
class Row:
    """Elements at one stride: the last axis of an operand."""

    start: Address
    stride: int

    @staticmethod
    def of(address: Address, layout: Layout, position: Index) -> "Row":
        """`position` counts over all axes but the last."""
        return Row(address + offset_of(layout.pick(range(len(layout.shape) - 1)), position), layout.strides[-1])

    def load(self, code: Emitter, column: Index, count: int) -> Value:
        return (self.start + column * self.stride).load(code.lanes, count, self.stride)

    def store(self, value: Value, column: Index, count: int) -> None:
        (self.start + column * self.stride).store(value, count, self.stride)


@dataclass(frozen=True)
class Sum:
    """A vector on its way to the result. `rows` are those of the epilogue's other arguments, then the result's."""

    value: Value
    rows: Sequence[Row]
    column: Index
    count: int


def store_with_epilogue(code: Emitter, epilogue: Program, sums: Sequence[Sum]) -> None:
    """A long epilogue is a chain of dependent instructions, so it runs on several vectors at once."""
    together = code.target.registers // 4 if not epilogue.is_light and code.lanes > 1 else 1
    while sums:
        count = min(together, 1 << len(sums).bit_length() - 1)
        group, sums = sums[:count], sums[count:]
        arguments = [[one.value, *(row.load(code, one.column, one.count) for row in one.rows[:-1])] for one in group]
        wide = code.with_lanes(count * code.lanes)
        results = emit_program(wide, epilogue, [joined(parts) for parts in zip(*arguments, strict=True)])
        for one, result in zip(group, parts_of(results, code.lanes), strict=True):
            one.rows[-1].store(result, one.column, one.count)
