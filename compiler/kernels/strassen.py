"""One level of Strassen's method: seven half-sized products do the work of eight.

The halves are even and odd rows, the two ends of the depth, and even and odd vectors of columns. The weights' sums are
made when compiling. Two rows meet only after each has been scaled, and only if they belong to one sample.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from compiler.ir.graph import FLOAT32
from compiler.kernels.address import Address
from compiler.kernels.balanced_contraction import BalancedContraction, BalancedWriter
from compiler.kernels.balanced_weights import STRASSEN
from compiler.kernels.contraction import Tile, Vectors
from compiler.kernels.emitter import Emitter
from compiler.kernels.kernel import round_up
from compiler.kernels.lanes import across_each
from compiler.kernels.values import Index, Value


@dataclass(frozen=True)
class StrassenContraction(BalancedContraction):
    """Right is [batch..., panels, 7 half depths, half width]. An odd last row of a sample meets itself."""

    sample_rows: int

    @property
    def rows(self) -> int:
        return super().rows // self.sample_rows * round_up(self.sample_rows, 2)

    @property
    def applied_passes(self) -> set[str]:
        return {"strassen", *super().applied_passes}

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        _StrassenWriter(self, code, addresses, task).write()


def _signed_sum(signs: Sequence[int], values: Sequence[Value]) -> Value:
    return reduce(operator.add, (value * sign for sign, value in zip(signs, values, strict=True) if sign))


class _StrassenWriter(BalancedWriter):
    kernel: StrassenContraction
    fold, passes = 2, len(STRASSEN.left)

    def row_start(self, operand: int, row: Index) -> Address:
        rows = self.kernel.sample_rows
        if rows % 2:
            row = row // (rows + 1) * rows + self.code.index(row % (rows + 1)).at_most(rows - 1)
        return super().row_start(operand, row)

    def stage_tile(self, top: Value) -> None:
        code, half = self.code, self.schedule.tile_rows // 2
        scales = code.scratch(self.schedule.tile_rows + code.lanes, FLOAT32)
        with code.loop(0, 2 * half, half) as first:
            sizes = self.balance([top + first + at for at in range(half)], first)
            (scales + first).store(self.choose_scales(top + first, *sizes))
        with code.loop(0, 2 * half) as at, code.when((self.is_unsafe + top + at).load() > 0):
            for column, _ in code.pieces(self.line_pitch, code.lanes):  # or it would reach its partner
                (self.lines + at * self.line_pitch + column).store(code.vector(0, FLOAT32))
        with code.loop(0, 2 * half, 2) as at:
            self._stage_pair(top + at, self.lines + at * self.line_pitch, scales + at)

    def _stage_pair(self, row: Value, lines: Address, scales: Address) -> None:
        code = self.code
        (first,) = self.left_rows(row, 2)
        scale_of = [(scales + at).load(code.lanes, stride=0) for at in range(2)]
        terms = [code.variable(code.vector(0, FLOAT32)) for _ in STRASSEN.left]
        for column, count in code.pieces(self.third, code.lanes):
            quarters = [
                self.load_triples(lines + column + (at * self.line_pitch + end * 3 * self.third), count, scale_of[at])
                for at in range(2)
                for end in range(2)
            ]
            for product, (signs, term) in enumerate(zip(STRASSEN.left, terms, strict=True)):
                triples = [_signed_sum(signs, parts) for parts in zip(*quarters, strict=True)]
                copy = first + product * self.pass_stride
                term.set(self.store_triples(triples, copy, column) + term.get())
        if self.is_paired:
            (self.row_terms + row * self.passes).store(across_each(operator.add, [term.get() for term in terms]))

    def store_tile(self, held: Address, tile: Tile, row: Index, column: Index, vectors: Vectors) -> None:
        code, lanes, width = self.code, self.code.lanes, self.kernel.operands[1].shape[-1]
        with code.loop(0, len(tile)) as pair:
            totals: list[list[Value]] = [[], []]
            for start in range(0, len(tile[0]) * lanes, lanes):
                products = [
                    self.without_pair_terms(
                        (held + pair * width + (product * self.held_stride + start)).load(lanes),
                        (row + pair * 2) * self.passes + product,
                        (column // 2 + start) * self.passes + product * lanes,
                    )
                    for product in range(self.passes)
                ]
                for quarter, signs in enumerate(STRASSEN.result):
                    totals[quarter // 2].append(_signed_sum(signs, products))
            top, bottom = (
                self.scaled_back(line[: len(vectors)], row + pair * 2 + at, column, vectors)
                for at, line in enumerate(totals)
            )
            self.store(top + bottom)

    def plain_weights(self, start: Address, vectors: Vectors) -> list[list[Value]]:
        lanes, stride = self.code.lanes, 3 * self.third * self.kernel.operands[1].strides[-2]
        ends: list[list[Value]] = [[], []]
        for first, _ in vectors[::2]:
            sums = [(start + (product * stride + first // 2)).load(lanes) for product in range(self.passes)]
            for quarter, signs in enumerate(STRASSEN.right_again):
                ends[quarter // 2].append(_signed_sum(signs, sums))
        return [end[: len(vectors)] for end in ends]
