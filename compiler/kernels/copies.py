"""The pieces of a concat or a pad that were not computed in place, copied in one step."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from compiler.ir.program import Program
from compiler.kernels.address import Address
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import Kernel
from compiler.kernels.pointwise import PointwiseLoop
from compiler.kernels.values import Value


@dataclass(frozen=True)
class Copies(Kernel):
    """The operands are pairs of a source and its destination."""

    kind = "copy"

    @cached_property
    def _loops(self) -> list[PointwiseLoop]:
        identity = Program.identity(self.operands[0].dtype)
        return [PointwiseLoop.over(self.operands[at : at + 2], identity) for at in range(0, len(self.operands), 2)]

    @property
    def tasks(self) -> int:
        return sum(loop.tasks for loop in self._loops)

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        first = 0
        for at, loop in enumerate(self._loops):
            with code.when((task >= first) & (task < first + loop.tasks)):
                loop.emit(code, addresses[2 * at : 2 * at + 2], task - first)
            first += loop.tasks
