"""Chooses how a GEMM is tiled: the tile of sums in registers, the share of each task, and the block of K."""

import math
from dataclasses import dataclass

from compiler.kernels.gemm.method import Method
from compiler.kernels.kernel import ceil_div, round_up
from compiler.kernels.knobs import Knobs
from compiler.target import Target

_MOST_ROWS = 8  # each row needs an address register
_L1_BLOCK_BYTES = 18 << 10  # it shares L1 with the next block, and with two tiles of rows
_PACKED_TILES = 16  # with fewer in a task, bringing each block of weights into L1 shows


@dataclass(frozen=True)
class Schedule:
    tile_rows: int
    tile_columns: int  # the width of a weight panel, in whole vectors
    task_rows: int  # whole tiles
    task_columns: int  # whole panels
    block_k: int  # summed in registers before the next tile takes its turn
    prefetch: bool  # fetch the next block of weights while this one is used


@dataclass(frozen=True)
class TilingProblem:
    """The products as the tiles see them: under Strassen's method, the halves."""

    batches: int
    rows: int
    k: int
    columns: int
    row_bytes: int  # new input that each row brings; a conv's windows overlap
    column_bytes: int  # of the right operand
    operand_registers: int  # that one loaded vector takes
    has_weights: bool  # whether the right operand is constant, and so laid out in the order that they are read
    method: Method


def choose_schedule(problem: TilingProblem, target: Target, threads: int, knobs: Knobs) -> Schedule:
    all_vectors, method = ceil_div(problem.columns, target.lanes), problem.method
    tiles = [
        (rows, vectors)
        for rows in range(1, min(_MOST_ROWS, problem.rows) + 1)
        for vectors in range(1, min(8, all_vectors) + 1)
        if _registers(problem, target, rows, vectors) <= target.registers
    ]
    rows, vectors = min(tiles, key=lambda tile: _cycles(problem, target, *tile))
    task_rows, task_columns = _task_shape(problem, target, threads, rows, vectors * target.lanes)
    widest = max(width for _, width in tiles)
    panels, vectors = knobs.split(
        "columns", all_vectors, (task_columns // (vectors * target.lanes), vectors), (all_vectors, widest)
    )
    tallest = max(height for height, width in tiles if width == vectors)
    row_tiles, rows = knobs.split(
        "rows", problem.rows, (task_rows // rows, min(rows, tallest)), (problem.rows, tallest)
    )
    # Two blocks of weights, the one in use and the one on its way, take a quarter of L2.
    # Pairs use weights faster than L2 delivers them, so their block stays in L1. Short sums also round less.
    block_bytes = _L1_BLOCK_BYTES if method.is_equilibrated else target.l2_bytes // 8
    panel_bytes = vectors * target.lanes * (4 * problem.k if method.is_equilibrated else problem.column_bytes)
    unit = 3 * target.lanes if method.is_equilibrated else 1  # the copy is written a vector of triples at a time
    units = ceil_div(problem.k, unit)
    blocks = ceil_div(units, max(block_bytes * problem.k // (panel_bytes * unit), 1))
    (block,) = knobs.split("depth", units, (ceil_div(units, blocks),), (units,))
    prefetch = problem.has_weights and knobs.choose("prefetch", (False, True), problem.rows > 2)
    rows, columns = rows * method.fold, vectors * target.lanes * method.fold
    return Schedule(rows, columns, row_tiles * rows, panels * columns, block * unit, prefetch)


def _task_shape(problem: TilingProblem, target: Target, threads: int, rows: int, columns: int) -> tuple[int, int]:
    is_packed, all_columns = problem.method.is_packed, round_up(problem.columns, columns)
    if problem.batches * problem.columns * problem.column_bytes <= target.l2_bytes // 2:
        # The weights stay in L2. A few tiles of input meet every panel, and the output is written in order.
        most_rows, task_columns = rows * (_PACKED_TILES if is_packed else 4), all_columns
    else:
        # The weights stream past once for each block of rows, so a block is as large as L2 allows.
        most_rows, task_columns = max(min(target.l2_bytes // 2 // problem.row_bytes, 512), 128), columns
    blocks = ceil_div(problem.rows, most_rows)
    if is_packed:  # each task copies its rows, so it takes as many columns as it can
        shares = threads // math.gcd(threads, problem.batches * blocks) if problem.rows < problem.columns else 1
        task_columns = round_up(ceil_div(problem.columns, shares), columns)
    task_rows = round_up(ceil_div(problem.rows, blocks), rows)

    def imbalance() -> float:
        tasks = problem.batches * ceil_div(problem.rows, task_rows) * ceil_div(problem.columns, task_columns)
        busiest = ceil_div(tasks, threads) * min(task_rows, problem.rows) * min(task_columns, problem.columns)
        return busiest * threads / (problem.batches * problem.rows * problem.columns)

    while threads > 1 and imbalance() > 1.07:
        if task_columns > columns and not is_packed:
            task_columns = columns
        elif task_rows > 2 * rows:
            task_rows -= rows
        else:
            break
    return task_rows, task_columns


def _registers(problem: TilingProblem, target: Target, rows: int, vectors: int) -> int:
    if problem.method.is_paired:
        return rows * vectors + 2 * vectors + target.registers // 4  # fuller tiles were measured to be slower
    is_fused = target.lanes > 4 and problem.operand_registers == 1  # otherwise a product needs a register too
    return rows * vectors + (min(rows, vectors) + 1) * problem.operand_registers + (not is_fused)


def _parts(extent: int, size: int) -> list[tuple[int, int]]:
    """How many pieces of each length cover `extent`."""
    return [(extent // size, size), (extent % size > 0, extent % size)]


def _cycles(problem: TilingProblem, target: Target, tile_rows: int, tile_vectors: int) -> float:
    """For one k, on a core that issues two FMAs of latency 4 and two loads a cycle."""
    fma_cycles = 1 / 3 if problem.method.is_paired else 1 / 2
    vector_cost = 1 / 3 if problem.method.is_paired else 1 / 8
    return sum(
        # The last term prefers fewer loads even where they are hidden: they come from L2 and cost power.
        row_tiles
        * panels
        * (max(rows * vectors * fma_cycles, (rows + vectors) / 2, 8 * fma_cycles) + rows / 32 + vectors * vector_cost)
        for row_tiles, rows in _parts(problem.rows, tile_rows)
        for panels, vectors in _parts(ceil_div(problem.columns, target.lanes), tile_vectors)
    )
