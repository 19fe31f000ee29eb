"""Attention a few query rows at a time, so that their scores never leave the cache. Its stages are ordinary kernels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from compiler.ir.graph import FLOAT32
from compiler.kernels.address import Address, offset_of
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import Kernel, ceil_div, emit_whole
from compiler.kernels.values import Value


@dataclass(frozen=True)
class Stages:
    score: Kernel  # queries, keys, scores
    normalise: Kernel  # scores, others..., scores
    mix: Kernel  # scores, values, result


@dataclass(frozen=True)
class BlockedAttention(Kernel):
    """The operands are queries, keys, values, the normalisation's other inputs and the result, all with every head."""

    kind = "attention"
    block_rows: int
    score_pitch: int
    whole: Stages
    tail: Stages | None

    @property
    def _blocks(self) -> int:
        return ceil_div(self.operands[-1].shape[-2], self.block_rows)

    @property
    def tasks(self) -> int:
        return math.prod(self.operands[-1].shape[:-2]) * self._blocks

    @property
    def flops(self) -> int:
        queries, keys, *_, result = self.operands
        return 2 * (queries.size + result.size) * keys.shape[-1]

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        *heads, rows, _ = self.operands[-1].shape
        operands = [
            (start + offset_of(layout.pick(range(len(heads))), task // self._blocks), layout.strides[-2])
            for start, layout in zip(addresses, self.operands, strict=True)
        ]
        (keys, _), (values, _) = operands[1:3]
        scores = code.scratch(self.block_rows * self.score_pitch, FLOAT32)
        first = task % self._blocks * self.block_rows
        for row, height in code.pieces(rows, self.block_rows, first, first + self.block_rows):
            queries, *others, result = (start + row * pitch for start, pitch in (operands[0], *operands[3:]))
            stages = self.tail if self.tail and height < self.block_rows else self.whole
            emit_whole(stages.score, code, [queries, keys, scores])
            emit_whole(stages.normalise, code, [scores, *others, scores])
            emit_whole(stages.mix, code, [scores, values, result])
