"""The pieces of a concat or a pad that were not computed in place, in one step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from compiler.kernels.address import Address
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import Kernel, Launch
from compiler.kernels.values import Value

_MOST_KERNELS = 16  # that one function chooses between; more are halved


@dataclass(frozen=True)
class _Alike:
    """Pieces in a row that one kernel serves."""

    kernel: Kernel
    count: int
    places: int  # of each

    @property
    def tasks(self) -> int:
        return self.kernel.tasks * self.count


@dataclass(frozen=True)
class Pieces(Kernel):
    """It has no operands of its own: each piece is a call of its kernel on its part of the step's places."""

    kind = "assemble"
    runs: tuple[_Alike, ...]
    is_vectorised: bool

    @staticmethod
    def launch(pieces: Sequence[Launch], is_vectorised: bool) -> Launch:
        by_kernel: dict[Kernel, list[Launch]] = defaultdict(list)
        for piece in pieces:
            by_kernel[piece.kernel].append(piece)
        groups = list(by_kernel.values())
        if len(groups) > _MOST_KERNELS:
            halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
            groups = [[Pieces.launch(list(chain(*half)), is_vectorised)] for half in halves]
        runs = tuple(_Alike(group[0].kernel, len(group), len(group[0].places)) for group in groups)
        return Launch(Pieces((), runs, is_vectorised), [place for piece in chain(*groups) for place in piece.places])

    @property
    def tasks(self) -> int:
        return sum(run.tasks for run in self.runs)

    @property
    def applied_passes(self) -> set[str]:
        return {"vectorise_copies"} if self.is_vectorised else set()

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        first_task = first_place = 0
        for run in self.runs:
            inner = code.subroutine()
            run.kernel.write_function(inner if self.is_vectorised else inner.with_lanes(1))
            with code.when(task < first_task + run.tasks):
                piece, own_task = (task - first_task) // run.kernel.tasks, (task - first_task) % run.kernel.tasks
                code.hand_over(inner, code.words + (piece * run.places + first_place), own_task)
            first_task += run.tasks
            first_place += run.places * run.count
