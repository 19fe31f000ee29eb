"""How a contraction is tiled: the record, and the cost model that fills it in."""

import math
from dataclasses import dataclass

from compiler.kernels.kernel import ceil_div, round_up
from compiler.kernels.knobs import Knobs
from compiler.target import Target

_MOST_ROWS = 8  # each row needs an address register
_L1_BLOCK_BYTES = 24 << 10


@dataclass(frozen=True)
class Schedule:
    tile_rows: int
    tile_columns: int  # the width of a weight panel, in whole vectors
    task_rows: int  # whole tiles
    task_columns: int  # whole panels
    block_depth: int  # summed in registers before the next tile takes its turn
    prefetch: bool  # fetch the next block of weights into L2 while this one is used


@dataclass(frozen=True)
class Problem:
    batches: int
    rows: int
    depth: int
    columns: int
    row_bytes: int  # new input that each row brings; a conv's windows overlap
    weight_bytes: int  # of one element of the right operand
    operand_registers: int  # that one loaded vector takes
    packed: bool  # whether the right operand is weights, laid out in the order that they are read
    is_paired: bool = False


def choose_schedule(problem: Problem, target: Target, threads: int, knobs: Knobs) -> Schedule:
    tiles = [
        (rows, vectors)
        for rows in range(1, min(_MOST_ROWS, problem.rows) + 1)
        for vectors in range(1, min(8, ceil_div(problem.columns, target.lanes)) + 1)
        if _registers(problem, target, rows, vectors) <= target.registers
    ]
    rows, vectors = min(tiles, key=lambda tile: _cycles(problem, target, *tile))
    columns = vectors * target.lanes
    weights_stay = problem.batches * problem.depth * problem.columns * problem.weight_bytes <= target.l2_bytes // 2
    if weights_stay:
        # A few tiles of input stay in L1 while every panel passes them, and the output is written in order.
        task_rows, task_columns = 4 * rows, round_up(problem.columns, columns)
    else:
        # The weights stream past once for each block of rows, so a block is as large as L2 allows.
        blocks = ceil_div(
            problem.rows, max(min(target.l2_bytes // 2 // problem.row_bytes, 512), 48 if problem.is_paired else 128)
        )
        task_rows, task_columns = round_up(ceil_div(problem.rows, blocks), rows), columns
        if problem.is_paired:  # each task copies its rows, so it takes as many columns as it can
            shares = threads // math.gcd(threads, problem.batches * blocks)
            task_columns = round_up(ceil_div(problem.columns, shares), columns)
    task_rows, task_columns = _share_out(problem, threads, rows, columns, task_rows, task_columns)
    # Two blocks of weights, the one in use and the one on its way, take a quarter of L2.
    # Pairs use weights faster than L2 delivers them, so their block stays in L1.
    depth_blocks = ceil_div(
        problem.depth * columns * problem.weight_bytes, _L1_BLOCK_BYTES if problem.is_paired else target.l2_bytes // 8
    )
    block_depth = ceil_div(problem.depth, depth_blocks)
    all_vectors = ceil_div(problem.columns, target.lanes)
    panels, vectors = knobs.split(
        "columns", all_vectors, (task_columns // columns, vectors), (all_vectors, max(width for _, width in tiles))
    )
    most_rows = max(height for height, width in tiles if width == vectors)
    row_tiles, rows = knobs.split(
        "rows", problem.rows, (task_rows // rows, min(rows, most_rows)), (problem.rows, most_rows)
    )
    (block_depth,) = knobs.split("depth", problem.depth, (block_depth,), (problem.depth,))
    prefetch = problem.packed and knobs.choose("prefetch", (False, True), not weights_stay)
    columns = vectors * target.lanes
    return Schedule(rows, columns, row_tiles * rows, panels * columns, block_depth, prefetch)


def pairing_pays(problem: Problem, target: Target) -> bool:
    """Pairing spares a third of the FMAs, and costs a scaled copy of each row and more work on each result."""
    vectors = ceil_div(problem.columns, target.lanes)
    spared, cost = problem.depth * vectors / 2 * 0.28, 30 + 2.5 * problem.depth / target.lanes + 2 * vectors
    # With few rows the weights cannot arrive fast enough anyway.
    return target.has_add_pipes and problem.rows >= 12 and vectors > 1 and spared > 1.5 * cost


def _registers(problem: Problem, target: Target, rows: int, vectors: int) -> int:
    if problem.is_paired:
        return rows * vectors + 2 * vectors + 8  # with fewer to spare, LLVM spills
    is_fused = target.lanes > 4 and problem.operand_registers == 1  # otherwise a product needs a register too
    return rows * vectors + (min(rows, vectors) + 1) * problem.operand_registers + (not is_fused)


def _parts(extent: int, size: int) -> list[tuple[int, int]]:
    """How many pieces of each length cover `extent`."""
    return [(extent // size, size), (extent % size > 0, extent % size)]


def _cycles(problem: Problem, target: Target, tile_rows: int, tile_vectors: int) -> float:
    """For one step in depth, on a core that issues two FMAs of latency 4 and two loads a cycle."""
    fma_cycles = 1 / 3 if problem.is_paired else 1 / 2
    vector_cost = 1 / 3 if problem.is_paired else 1 / 8
    return sum(
        # The last term prefers fewer loads even where they are hidden: they come from L2 and cost power.
        row_tiles
        * panels
        * (max(rows * vectors * fma_cycles, (rows + vectors) / 2, 8 * fma_cycles) + rows / 32 + vectors * vector_cost)
        for row_tiles, rows in _parts(problem.rows, tile_rows)
        for panels, vectors in _parts(ceil_div(problem.columns, target.lanes), tile_vectors)
    )


def _share_out(
    problem: Problem, threads: int, rows: int, columns: int, task_rows: int, task_columns: int
) -> tuple[int, int]:
    """Shrinks the tasks until the threads get nearly equal shares."""

    def imbalance() -> float:
        tasks = problem.batches * ceil_div(problem.rows, task_rows) * ceil_div(problem.columns, task_columns)
        busiest = ceil_div(tasks, threads) * min(task_rows, problem.rows) * min(task_columns, problem.columns)
        return busiest * threads / (problem.batches * problem.rows * problem.columns)

    while threads > 1 and imbalance() > 1.07:
        if task_columns > columns and not problem.is_paired:
            task_columns = columns
        elif task_rows > 2 * rows:
            task_rows = round_up(ceil_div(min(task_rows, problem.rows), 2), rows)
        else:
            break
    return task_rows, task_columns
