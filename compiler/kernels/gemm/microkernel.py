"""The one multiply loop: a tile of sums stays in registers through a block of K."""

from itertools import chain

from compiler.ir.graph import UINT8
from compiler.kernels.epilogue import Row
from compiler.kernels.gemm.pack import LeftRows
from compiler.kernels.gemm.spec import Block, GemmTask, Panel
from compiler.kernels.kernel import ceil_div, round_up
from compiler.llvm.address import Address
from compiler.llvm.emitter import Variable
from compiler.llvm.values import Index, Value
from compiler.target import CACHE_LINE

Tile = list[list[Variable]]  # for each row, its vectors
_LEAST_AHEAD = 12 << 10  # bytes of weights: those that are used while one arrives from memory


def multiply_tile(task: GemmTask, left: LeftRows, panel: Panel, block: Block, row: Index, height: int) -> Tile:
    code, fold = task.code, task.spec.method.fold
    vectors = panel.vectors if fold == 1 else [(start // fold, code.lanes) for start, _ in panel.vectors[::fold]]
    starts = left.starts(row, height)
    tile = [[code.variable(code.vector(0, task.spec.products.sums)) for _ in vectors] for _ in starts]
    with code.loop(block.start, block.stop) as step:
        offset = left.offset(block, step)
        _add_step(task, tile, [start + offset for start in starts], panel.start, step, vectors)
        if task.spec.schedule.prefetch:
            _prefetch_weights(task, panel.start, block, step, row)
        left.prefetch(block, step, row)
    return tile


def _add_step(
    task: GemmTask, tile: Tile, rows: list[Address], panel: Address, step: Value, vectors: list[tuple[int, int]]
) -> None:
    code, products, (_, unrolled) = task.code, task.spec.products, task.spec.k_loop
    *_, k_stride, column_stride = task.spec.layouts.right.strides
    weights, offsets = panel + step * (unrolled.size * k_stride), unrolled.offsets().tolist()
    sums = [[variable.get() for variable in line] for line in tile]
    for ks, accumulate in products.phases(unrolled.size):
        lines = [Row(weights + k * k_stride, column_stride) for k in ks]
        factors = [
            [part for line in lines for part in products.factor(code, line.load(code, *vector))] for vector in vectors
        ]
        for at, row in enumerate(rows):
            scalar = [part for k in ks for part in products.scalar(code, row + offsets[k])]
            sums[at] = [
                accumulate(code, total, scalar, factor) for factor, total in zip(factors, sums[at], strict=True)
            ]
    for variable, total in zip(chain(*tile), chain(*sums), strict=True):
        variable.set(total)


def _prefetch_weights(task: GemmTask, panel: Address, block: Block, step: Value, row: Index) -> None:
    """Fetches the weights that lie a block ahead in memory. Each k-step of each tile takes an equal share."""
    spec, schedule = task.spec, task.spec.schedule
    step_bytes = spec.unroll * spec.panel_width * panel.dtype.itemsize
    last_rows = (spec.rows - 1) % schedule.task_rows + 1  # the last task has the fewest tiles to do it in
    fewest_rows = max(last_rows, min(schedule.task_rows, spec.rows) // 2)
    share = ceil_div(step_bytes, ceil_div(fewest_rows, schedule.tile_rows))
    tile = (row - task.first_row) // schedule.tile_rows
    next_block = block.start * step_bytes + max(spec.block_steps * step_bytes, _LEAST_AHEAD)
    tile_share = next_block + (tile * (block.stop - block.start) - block.start) * share
    ahead = panel.as_type(UINT8) + tile_share + step * share
    for line in range(0, round_up(share, CACHE_LINE), CACHE_LINE):
        (ahead + line).prefetch()
