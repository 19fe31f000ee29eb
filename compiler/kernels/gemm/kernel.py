"""The GEMM kernel: loops over panels, blocks of K and tiles, around a packer, a microkernel and an output stage."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from compiler.ir.graph import BFLOAT16, DType
from compiler.kernels.gemm.microkernel import multiply_tile
from compiler.kernels.gemm.output import OutputStage, PartialSums, PlainOutput
from compiler.kernels.gemm.pack import LeftRows, PackedRows, PackedTriples, UnpackedRows
from compiler.kernels.gemm.scaling import RowScaling, ScaledOutput, pack_scaled_tile
from compiler.kernels.gemm.spec import Block, GemmSpec, GemmTask, Panel
from compiler.kernels.gemm.strassen import StrassenOutput, pack_strassen_tile
from compiler.kernels.kernel import Kernel
from compiler.llvm.address import Address
from compiler.llvm.emitter import Emitter
from compiler.llvm.values import Value

Packer = Callable[[Value], None]  # copies the rows of the tile that starts at a row


@dataclass(frozen=True)
class Gemm(Kernel):
    kind = "contraction"
    spec: GemmSpec

    @property
    def tasks(self) -> int:
        return math.prod(self.spec.layouts.result.shape[: self.spec.batch_rank]) * math.prod(self.spec.grid)

    @property
    def flops(self) -> int:
        terms = 1 if self.spec.method.is_packed else self.spec.products.terms  # unpacked bytes are laid out in fours
        return 2 * self.spec.layouts.result.size * self.spec.k_axes.size * terms

    @property
    def product_dtype(self) -> DType:
        return BFLOAT16 if self.spec.method.is_bfloat16 else super().product_dtype

    @property
    def applied_passes(self) -> set[str]:
        uses = {"pair_products": self.spec.method.is_paired, "strassen": self.spec.method.is_strassen}
        return {name for name, is_used in uses.items() if is_used}

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        share, schedule = GemmTask(self.spec, code, addresses, task), self.spec.schedule
        pack_tile, left, output = _stages(share)
        if pack_tile:
            with code.loop(share.first_row, share.row_stop, schedule.tile_rows) as top:
                pack_tile(top)
        right, column_stop = share.operands.right, share.first_column + schedule.task_columns
        for column, width in code.pieces(self.spec.columns, schedule.tile_columns, share.first_column, column_stop):
            vectors = [(start, min(code.lanes, width - start)) for start in range(0, width, code.lanes)]
            panel = Panel(right.start + column // schedule.tile_columns * right.layout.strides[-3], column, vectors)
            _multiply_panel(share, left, panel, output)
            output.finish_panel(panel)


def _stages(task: GemmTask) -> tuple[Packer | None, LeftRows, OutputStage]:
    method, partial_sums = task.spec.method, PartialSums(task)
    if not method.is_packed:
        return None, UnpackedRows(task), PlainOutput(task, partial_sums)
    if not method.is_equilibrated:
        rows = PackedRows(task)
        return rows.pack_tile, rows, PlainOutput(task, partial_sums)
    triples, scaling = PackedTriples(task), RowScaling(task)
    if method.is_strassen:
        return partial(pack_strassen_tile, scaling, triples), triples, StrassenOutput(scaling, partial_sums)
    return partial(pack_scaled_tile, scaling, triples), triples, ScaledOutput(scaling, partial_sums)


def _multiply_panel(task: GemmTask, left: LeftRows, panel: Panel, output: OutputStage) -> None:
    """Every tile of rows meets one block of the panel while that block is in cache."""
    spec, code, schedule = task.spec, task.code, task.spec.schedule
    with (
        code.loop(0, spec.k_steps, spec.subproduct_steps) as subproduct,
        code.loop(0, spec.subproduct_steps, spec.block_steps) as step,
    ):
        block = Block(subproduct + step, subproduct + (step + spec.block_steps).at_most(spec.subproduct_steps))
        tiles = code.pieces(spec.rows, schedule.tile_rows, task.first_row, task.first_row + schedule.task_rows)
        for row, height in tiles:
            output.finish_block(multiply_tile(task, left, panel, block, row, height), block, row, panel)
