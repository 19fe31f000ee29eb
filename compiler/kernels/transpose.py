"""A copy whose source and destination are dense along different axes, by square blocks turned in registers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from compiler.ir.layout import Layout, merge_axes
from compiler.kernels.address import Address, offset_of
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import Kernel, ceil_div
from compiler.kernels.values import Value

_TASK_SIDE = 128  # a square of this side stays in cache, whatever the strides


@dataclass(frozen=True)
class BlockTranspose(Kernel):
    """Both operands are [planes..., rows, columns]. The source is dense along rows, and the result along columns."""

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
