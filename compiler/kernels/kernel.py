"""What all kernels share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

from compiler.ir.graph import FLOAT32, DType
from compiler.ir.layout import Layout
from compiler.kernels.buffers import BufferView
from compiler.kernels.knobs import Decision
from compiler.llvm.address import Address
from compiler.llvm.emitter import Emitter
from compiler.llvm.values import Value
from compiler.target import Target

_Prepared = TypeVar("_Prepared")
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
        """Two for each multiply-add of a matmul or a conv."""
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
class Operand:
    """Inside a kernel's code."""

    start: Address
    layout: Layout


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    views: Sequence[BufferView]  # one for each of the kernel's operands
    decision: Decision | None = None  # if its schedule has knobs


@dataclass(frozen=True)
class Lowering:
    """What choosing a kernel depends on, apart from the node."""

    target: Target
    threads: int
    enabled: Collection[str]  # names of passes
    _prepared: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, prepare: Callable[[], _Prepared]) -> _Prepared:
        """Each step of a recurrent cell, and each sample of a split batch, uses the same weights."""
        if key not in self._prepared:
            self._prepared[key] = prepare()
        prepared: _Prepared = self._prepared[key]
        return prepared

    @property
    def serial(self) -> "Lowering":
        """For a kernel that is a stage of another kernel's task."""
        return replace(self, threads=1)


def layouts_of(views: Sequence[BufferView]) -> tuple[Layout, ...]:
    """The offsets go into the pointers, so that layers of one shape share their code."""
    return tuple(replace(view.layout, offset=0) if view.layout.offset else view.layout for view in views)


def emit_whole(kernel: Kernel, code: Emitter, addresses: Sequence[Address]) -> None:
    """All of a kernel's tasks, as a stage of another kernel."""
    with code.loop(0, kernel.tasks) as task:
        kernel.emit(code, addresses, task)
