"""What becomes of a tile's sums: they wait between blocks of K, and after the last they go through the epilogue."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from compiler.kernels.epilogue import Sum
from compiler.kernels.gemm.microkernel import Tile
from compiler.kernels.gemm.spec import Block, GemmTask, Panel
from compiler.llvm.address import Address
from compiler.llvm.values import Index, Value


class OutputStage(Protocol):
    def finish_block(self, tile: Tile, block: Block, row: Index, panel: Panel) -> None: ...

    def finish_panel(self, panel: Panel) -> None:
        """Runs after all the task's tiles have been stored."""
        return


class PartialSums:
    """[subproducts, rows, the panel's width], in scratch memory."""

    def __init__(self, task: GemmTask) -> None:
        spec, self._task = task.spec, task
        rows = spec.schedule.task_rows if spec.is_blocked else spec.schedule.tile_rows
        self.subproduct_stride = rows // spec.method.fold * spec.panel_width + task.code.lanes
        self._start = task.code.scratch(spec.method.subproducts * self.subproduct_stride, spec.products.sums)

    @contextmanager
    def once_complete(self, tile: Tile, block: Block, row: Index) -> Iterator[Address]:
        """Adds a block's sums. The body runs after the last block, and gets the address of the tile's totals."""
        spec, code = self._task.spec, self._task.code
        totals = self._start
        if spec.is_blocked:
            totals += (row - self._task.first_row) // spec.method.fold * spec.panel_width
        own = (
            totals + block.start // spec.subproduct_steps * self.subproduct_stride
            if spec.method.is_strassen
            else totals
        )
        slots = [own + (y * spec.panel_width + x * code.lanes) for y, line in enumerate(tile) for x in range(len(line))]
        pairs = list(zip(slots, chain(*tile), strict=True))
        with code.when(block.start % spec.subproduct_steps > 0):
            for slot, total in pairs if spec.block_steps < spec.subproduct_steps else ():
                total.set(total.get() + slot.load(code.lanes))
        for slot, total in pairs:
            slot.store(total.get())
        with code.when(block.stop >= spec.k_steps):
            yield totals


@dataclass(frozen=True)
class PlainOutput(OutputStage):
    task: GemmTask
    partial_sums: PartialSums

    def finish_block(self, tile: Tile, block: Block, row: Index, panel: Panel) -> None:
        task = self.task
        if task.spec.epilogue.is_light and not task.spec.is_blocked:  # straight from the registers
            for at, line in enumerate(tile):
                task.store(task.sums([total.get() for total in line], row + at, panel))
        else:
            with self.partial_sums.once_complete(tile, block, row) as totals:
                store_rows(task, totals, row, len(tile), panel, task.sums)


def store_rows(
    task: GemmTask,
    totals: Address,
    top: Index,
    height: int,
    panel: Panel,
    finish: Callable[[list[Value], Index, Panel], list[Sum]],
) -> None:
    """In a loop, which keeps the code small. A long epilogue takes several rows at once, to hide its latency."""
    code, spec = task.code, task.spec
    together = 1 if spec.epilogue.is_light else max(code.target.registers // 4 // len(panel.vectors), 1)
    for first, count in code.pieces(height, together):
        sums: list[Sum] = []
        for at in (first + offset for offset in range(count)):
            line = [(totals + at * spec.panel_width + start).load(code.lanes) for start, _ in panel.vectors]
            sums += finish(line, top + at, panel)
        task.store(sums)
