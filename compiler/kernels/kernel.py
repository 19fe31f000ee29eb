"""What all kernels share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from compiler.ir.graph import FLOAT32, DType
from compiler.ir.layout import Layout
from compiler.kernels.address import Address
from compiler.kernels.emitter import Emitter
from compiler.kernels.knobs import Decision
from compiler.kernels.storage import Place
from compiler.kernels.values import Value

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

    @property
    def product_dtype(self) -> DType:
        """Of the operands that its `flops` multiply."""
        return self.operands[0].dtype if self.flops else FLOAT32

    @property
    def applied_passes(self) -> set[str]:
        """The planning passes that have shaped it."""
        return set()

    @abstractmethod
    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None: ...

    def write_function(self, code: Emitter) -> None:
        """The function returns 0 unless an index was out of range."""
        addresses = [code.pointer(code.words + at, layout.dtype) for at, layout in enumerate(self.operands)]
        self.emit(code, addresses, code.number)
        code.finish()


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    places: Sequence[Place]  # one for each of the kernel's operands
    decision: Decision | None = None  # if its schedule has knobs


def layouts_of(places: Sequence[Place]) -> tuple[Layout, ...]:
    """The offsets go into the pointers, so that layers of one shape share their code."""
    return tuple(replace(place.layout, offset=0) if place.layout.offset else place.layout for place in places)


def emit_whole(kernel: Kernel, code: Emitter, addresses: Sequence[Address]) -> None:
    """All of a kernel's tasks, as a stage of another kernel."""
    with code.loop(0, kernel.tasks) as task:
        kernel.emit(code, addresses, task)
