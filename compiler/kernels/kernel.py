"""What all kernels share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.address import Address, offset_of
from compiler.kernels.emitter import Emitter
from compiler.kernels.functions import LIGHT_PROGRAM, emit_program, weight_of
from compiler.kernels.knobs import Decision
from compiler.kernels.lanes import joined, parts_of
from compiler.kernels.storage import Place
from compiler.kernels.values import Index, Value

# Elements that a memory-bound task covers: enough to hide the call, few enough to share out evenly.
TASK_ELEMENTS = 1 << 14
LONGEST_FLOAT32_SUM = 1024  # terms for each lane; longer sums are made in float64, so the error does not grow


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up(number: int, multiple: int) -> int:
    return ceil_div(number, multiple) * multiple


def odd_lines(floats: int) -> int:
    """A pitch of an odd number of cache lines, which spreads rows over the cache's sets, with a vector to spare."""
    return round_up(floats, 32) + 16


@dataclass(frozen=True)
class Kernel(ABC):
    """A loop nest, cut into tasks that may run in any order on any thread. Equal kernels share their code."""

    kind: ClassVar[str]
    operands: tuple[Layout, ...]  # the result is last

    @property
    @abstractmethod
    def tasks(self) -> int: ...

    @property
    def flops(self) -> int:
        """Two for each multiply-add of a contraction."""
        return 0

    @abstractmethod
    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None: ...


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    places: Sequence[Place]  # one for each of the kernel's operands
    decision: Decision | None = None  # if its schedule has knobs


def layouts_of(places: Sequence[Place]) -> tuple[Layout, ...]:
    """The offsets go into the pointers, so that layers of one shape share their code."""
    return tuple(replace(place.layout, offset=0) for place in places)


def emit_whole(kernel: Kernel, code: Emitter, addresses: Sequence[Address]) -> None:
    """All of a kernel's tasks, as a stage of another kernel."""
    with code.loop(0, kernel.tasks) as task:
        kernel.emit(code, addresses, task)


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
    together = code.target.registers // 4 if weight_of(epilogue) > LIGHT_PROGRAM and code.lanes > 1 else 1
    while sums:
        count = min(together, 1 << len(sums).bit_length() - 1)
        group, sums = sums[:count], sums[count:]
        arguments = [[one.value, *(row.load(code, one.column, one.count) for row in one.rows[:-1])] for one in group]
        wide = code.with_lanes(count * code.lanes)
        results = emit_program(wide, epilogue, [joined(parts) for parts in zip(*arguments, strict=True)])
        for one, result in zip(group, parts_of(results, code.lanes), strict=True):
            one.rows[-1].store(result, one.column, one.count)
