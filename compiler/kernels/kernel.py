"""What all kernels share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.address import Address, offset_of
from compiler.kernels.emitter import Emitter
from compiler.kernels.functions import emit_program
from compiler.kernels.knobs import Decision
from compiler.kernels.storage import Place
from compiler.kernels.values import Index, Value

# Elements that a memory-bound task covers: enough to hide the call, few enough to share out evenly.
TASK_ELEMENTS = 1 << 14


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


def across_lanes(combine: Callable[[Value, Value], Value], value: Value) -> Value:
    """The reduction of a vector, in every lane."""
    for bit in range(value.lanes.bit_length() - 1):
        value = combine(value, value.shuffle([lane ^ (1 << bit) for lane in range(value.lanes)]))
    return value


def across_each(combine: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    """The reduction of each vector, in the lane of its position. Later lanes repeat earlier ones."""
    lanes = values[0].lanes
    for _ in range(lanes.bit_length() - 1):
        pairs = zip(values[::2], [*values[1::2], values[-1]], strict=False)
        values = [combine(*(one.shuffle(range(odd, 2 * lanes, 2), other) for odd in (0, 1))) for one, other in pairs]
    return values[0]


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


def store_with_epilogue(
    code: Emitter, epilogue: Program, value: Value, rows: Sequence[Row], column: Index, count: int
) -> None:
    """`rows` are those of the epilogue's other arguments, then the result's."""
    sides = [row.load(code, column, count) for row in rows[:-1]]
    rows[-1].store(emit_program(code, epilogue, [value, *sides]), column, count)
