"""Copies, in one step, the pieces of a concat, a pad or a transpose that were not computed in place."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from compiler.ir.fused import PointwiseAssemble
from compiler.ir.layout import Layout, merge_axes
from compiler.ir.program import Program
from compiler.ir.views import broadcast_shape
from compiler.kernels.buffers import BufferView
from compiler.kernels.kernel import Kernel, Launch, ceil_div, layouts_of
from compiler.kernels.pointwise import PointwiseLoop
from compiler.llvm.address import Address, offset_of
from compiler.llvm.emitter import Emitter
from compiler.llvm.values import Value

_TASK_SIDE = 128  # a square of this side stays in cache, whatever the strides
_MOST_KERNELS = 16  # that one function chooses between; more are halved


@dataclass(frozen=True)
class _Alike:
    """Pieces in a row that one kernel serves."""

    kernel: Kernel
    count: int
    views: int  # of each

    @property
    def tasks(self) -> int:
        return self.kernel.tasks * self.count


@dataclass(frozen=True)
class Pieces(Kernel):
    """It has no operands of its own: each piece is a call of its kernel on its part of the step's operands."""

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
        runs = tuple(_Alike(group[0].kernel, len(group), len(group[0].views)) for group in groups)
        return Launch(Pieces((), runs, is_vectorised), [view for piece in chain(*groups) for view in piece.views])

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
                code.hand_over(inner, code.words + (piece * run.views + first_place), own_task)
            first_task += run.tasks
            first_place += run.views * run.count


@dataclass(frozen=True)
class BlockTranspose(Kernel):
    """A copy by square blocks that are turned in registers.

    Both operands are [planes..., rows, columns]. The source is dense along rows, and the result along columns.
    """

    kind = "transpose"

    @staticmethod
    def over(source: Layout, result: Layout) -> "BlockTranspose | None":
        source, result = merge_axes([source, result])
        if 1 not in source.strides or 1 not in result.strides:
            return None
        inner = [source.strides.index(1), result.strides.index(1)]
        order = [axis for axis in range(len(result.shape)) if axis not in inner] + inner
        return BlockTranspose((source.pick(order), result.pick(order))) if inner[0] != inner[1] else None

    @property
    def _grid(self) -> list[int]:
        return [ceil_div(extent, _TASK_SIDE) for extent in self.operands[0].shape[-2:]]

    @property
    def tasks(self) -> int:
        return math.prod(self.operands[0].shape[:-2]) * math.prod(self._grid)

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        *planes, rows, columns = self.operands[0].shape
        down, across = self._grid
        source, result = (
            start + offset_of(layout.pick(range(len(planes))), task // (down * across))
            for start, layout in zip(addresses, self.operands, strict=True)
        )
        source_pitch, result_pitch = self.operands[0].strides[-1], self.operands[1].strides[-2]
        top, left = task // across % down * _TASK_SIDE, task % across * _TASK_SIDE
        for row, height in code.pieces(rows, code.lanes, top, top + _TASK_SIDE):
            for column, width in code.pieces(columns, code.lanes, left, left + _TASK_SIDE):
                block = [(source + row + (column + at) * source_pitch).load(code.lanes, height) for at in range(width)]
                block += [code.vector(0, source.dtype)] * (code.lanes - width)
                for at, vector in enumerate(_transposed(block)[:height]):
                    (result + column + (row + at) * result_pitch).store(vector, width)


def _transposed(block: list[Value]) -> list[Value]:
    """Interleaving the first half of the vectors with the second, log2(n) times, transposes n by n."""
    side, half = len(block), len(block) // 2
    for _ in range(side.bit_length() - 1):
        block = [
            first.shuffle([start + lane // 2 + lane % 2 * side for lane in range(side)], second)
            for first, second in zip(block[:half], block[half:], strict=True)
            for start in (0, half)
        ]
    return block


def lower_assemble(
    op: PointwiseAssemble, inputs: Sequence[BufferView], result: BufferView, is_vectorised: bool
) -> Launch | None:
    pieces = []
    for (program, sources), corner in zip(op.split(inputs), op.assemble.corners, strict=True):
        shape = broadcast_shape(*(source.layout.shape for source in sources))
        views = [*sources, result.seen_as(result.layout.box(corner, shape))]
        if not (program.is_identity and views[0] == views[1]):
            pieces.append(Launch(_piece_kernel(layouts_of(views), program), views))
    return Pieces.launch(pieces, is_vectorised) if pieces else None


@lru_cache(maxsize=256)
def _piece_kernel(operands: tuple[Layout, ...], program: Program) -> Kernel:
    transpose = BlockTranspose.over(*operands) if program.is_identity else None
    return transpose or PointwiseLoop.over(operands, program)
