"""One level of Strassen's method: seven half-sized products do the work of eight.

The halves are even and odd rows, the two ends of K, and even and odd vectors of columns. The weights' sums are made
when compiling, so right is [batch..., panels, 7 halves of K, half the width]. Two rows meet only after each has been
scaled, and only if they belong to one sample.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from compiler.ir.graph import FLOAT32
from compiler.kernels.gemm.microkernel import Tile
from compiler.kernels.gemm.output import OutputStage, PartialSums
from compiler.kernels.gemm.pack import PackedTriples
from compiler.kernels.gemm.scaling import RowScaling
from compiler.kernels.gemm.spec import Block, Panel
from compiler.llvm.address import Address
from compiler.llvm.lanes import across_each
from compiler.llvm.values import Index, Value

# For each subproduct, the signs of each operand's quarters. Quarters go row by row.
_LEFT_SIGNS = ((1, 0, 0, 1), (0, 0, 1, 1), (1, 0, 0, 0), (0, 0, 0, 1), (1, 1, 0, 0), (-1, 0, 1, 0), (0, 1, 0, -1))
RIGHT_SIGNS = ((1, 0, 0, 1), (1, 0, 0, 0), (0, 1, 0, -1), (-1, 0, 1, 0), (0, 0, 0, 1), (1, 1, 0, 0), (0, 0, 1, 1))
# For each quarter of the result, the signs of the subproducts.
_RESULT_SIGNS = ((1, 0, 0, 1, -1, 0, 1), (0, 0, 1, 0, 1, 0, 0), (0, 1, 0, 1, 0, 0, 0), (1, -1, 1, 0, 0, 1, 0))
# For each quarter of the right operand, the signs of its sums that give it back.
_RECOVERY_SIGNS = ((0, 1, 0, 0, 0, 0, 0), (0, 0, 1, 0, 1, 0, 0), (0, 1, 0, 1, 0, 0, 0), (0, 0, 0, 0, 1, 0, 0))
_SUBPRODUCTS = len(RIGHT_SIGNS)


def _signed_sum(signs: Sequence[int], values: Sequence[Value]) -> Value:
    return reduce(operator.add, (value * sign for sign, value in zip(signs, values, strict=True) if sign))


def pack_strassen_tile(scaling: RowScaling, packed: PackedTriples, top: Value) -> None:
    code, height = scaling.code, scaling.task.spec.schedule.tile_rows
    scales = code.scratch(height + code.lanes, FLOAT32)
    with code.loop(0, height, height // 2) as first:
        sizes = scaling.fill_lines([top + first + at for at in range(height // 2)], first)
        (scales + first).store(scaling.choose_scales(top + first, *sizes))
    with code.loop(0, height) as at, code.when((scaling.is_unsafe + top + at).load() > 0):
        for position, _ in code.pieces(scaling.line_pitch, code.lanes):  # or it would reach its partner
            (scaling.lines + at * scaling.line_pitch + position).store(code.vector(0, FLOAT32))
    with code.loop(0, height, 2) as at:
        _pack_two_rows(scaling, packed, top + at, scaling.lines + at * scaling.line_pitch, scales + at)


def _pack_two_rows(scaling: RowScaling, packed: PackedTriples, row: Value, lines: Address, scales: Address) -> None:
    code, (first,) = scaling.code, packed.starts(row, 2)
    scale_of = [(scales + at).load(code.lanes, stride=0) for at in range(2)]
    terms = [code.variable(code.vector(0, FLOAT32)) for _ in _LEFT_SIGNS]
    for position, count in code.pieces(scaling.third, code.lanes):
        quarters = [
            scaling.load_triples(lines + position + (at * scaling.line_pitch + end * 3 * scaling.third), count, scale)
            for at, scale in enumerate(scale_of)
            for end in range(2)
        ]
        for subproduct, (signs, term) in enumerate(zip(_LEFT_SIGNS, terms, strict=True)):
            triples = [_signed_sum(signs, parts) for parts in zip(*quarters, strict=True)]
            term.set(packed.store(triples, first + subproduct * packed.subproduct_stride, position) + term.get())
    if scaling.task.spec.method.is_paired:
        (scaling.row_terms + row * _SUBPRODUCTS).store(across_each(operator.add, [term.get() for term in terms]))


@dataclass(frozen=True)
class StrassenOutput(OutputStage):
    scaling: RowScaling
    partial_sums: PartialSums

    def finish_block(self, tile: Tile, block: Block, row: Index, panel: Panel) -> None:
        scaling, lanes = self.scaling, self.scaling.code.lanes
        width, stride = scaling.task.spec.panel_width, self.partial_sums.subproduct_stride
        with self.partial_sums.once_complete(tile, block, row) as totals, scaling.code.loop(0, len(tile)) as pair:
            lines: list[list[Value]] = [[], []]
            for start in range(0, len(tile[0]) * lanes, lanes):
                subproducts = [
                    scaling.without_pair_terms(
                        (totals + pair * width + (at * stride + start)).load(lanes),
                        (row + pair * 2) * _SUBPRODUCTS + at,
                        (panel.column // 2 + start) * _SUBPRODUCTS + at * lanes,
                    )
                    for at in range(_SUBPRODUCTS)
                ]
                for quarter, signs in enumerate(_RESULT_SIGNS):
                    lines[quarter // 2].append(_signed_sum(signs, subproducts))
            top, bottom = (
                scaling.scaled_back(line[: len(panel.vectors)], row + pair * 2 + at, panel)
                for at, line in enumerate(lines)
            )
            scaling.task.store(top + bottom)

    def finish_panel(self, panel: Panel) -> None:
        self.scaling.redo_unsafe_rows(panel, partial(self._recover_weights, panel))

    def _recover_weights(self, panel: Panel, start: Address) -> list[list[Value]]:
        lanes = self.scaling.code.lanes
        stride = 3 * self.scaling.third * self.scaling.task.spec.layouts.right.strides[-2]
        ends: list[list[Value]] = [[], []]
        for first, _ in panel.vectors[::2]:
            sums = [(start + (at * stride + first // 2)).load(lanes) for at in range(_SUBPRODUCTS)]
            for quarter, signs in enumerate(_RECOVERY_SIGNS):
                ends[quarter // 2].append(_signed_sum(signs, sums))
        return [end[: len(panel.vectors)] for end in ends]
