"""The pieces of a concat or a pad that were not computed in place, in one step."""

from collections.abc import Sequence
from dataclasses import dataclass

from compiler.kernels.address import Address
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import Kernel
from compiler.kernels.values import Value


@dataclass(frozen=True)
class Pieces(Kernel):
    """The operands and the tasks are those of each kernel in turn."""

    kind = "assemble"
    kernels: tuple[Kernel, ...]
    is_vectorised: bool = True

    @property
    def tasks(self) -> int:
        return sum(kernel.tasks for kernel in self.kernels)

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        code = code if self.is_vectorised else code.with_lanes(1)
        first = 0
        for kernel in self.kernels:
            own, addresses = addresses[: len(kernel.operands)], addresses[len(kernel.operands) :]
            with code.when((task >= first) & (task < first + kernel.tasks)):
                kernel.emit(code, own, task - first)
            first += kernel.tasks
