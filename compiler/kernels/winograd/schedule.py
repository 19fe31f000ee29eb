"""Whether a conv is quicker by Winograd's method, and with which tiles."""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from compiler.ir.contractions import Conv
from compiler.ir.graph import Shape
from compiler.kernels.gemm.method import FEWEST_PAIRED_ROWS, Layer, fastest_method, row_cycles
from compiler.kernels.kernel import Lowering, ceil_div
from compiler.kernels.knobs import Knobs
from compiler.kernels.winograd.transforms import Transform, error_growth, transforms_for
from compiler.target import Target

_WEIGHT_BYTES_A_CYCLE = 12  # from memory: transformed weights are up to seven times as large
_TRANSFORM_CYCLES = 4.5  # for each vector of a transformed tile, there and back through the cache
_SPILL_CYCLES = 2  # more, for a tile that is too large for the registers
_MOST_POSITIONS = 64
_MOST_GROWTH = 32  # of the rounding error, which leaves a layer about 2e-6 from exact
_MOST_BFLOAT16_GROWTH = 4
_DIRECT = "direct"

Transforms = tuple[Transform, Transform]


@dataclass(frozen=True)
class WinogradSchedule:
    transforms: Transforms
    block_tiles: int
    parts: int  # of the filters, where there are too few tiles for every thread


@cache
def target_for(transforms: Transforms, target: Target) -> Target:
    """Large tiles would magnify the rounding of bfloat16 too much, so their products stay in float32."""
    is_small = math.prod(map(error_growth, transforms)) <= _MOST_BFLOAT16_GROWTH
    return replace(target, rounds_to_bfloat16=target.rounds_to_bfloat16 and is_small)


def choose_winograd(
    op: Conv, result: Shape, direct: Layer, lowering: Lowering, knobs: Knobs
) -> WinogradSchedule | None:
    """`direct` is one group of the conv as a plain GEMM."""
    (samples, *extents, filters), groups, target, threads = result, op.groups, lowering.target, lowering.threads
    channels = direct.k // math.prod(op.window.size)

    def tiles(transforms: Transforms) -> int:
        counts = (ceil_div(extent, one.outputs) for extent, one in zip(extents, transforms, strict=True))
        return samples * math.prod(counts)

    def cycles(layer: Layer, repeats: int, extra: float, exact: Target) -> float:
        method = fastest_method(layer, exact, lowering.enabled)
        computing = layer.rows * repeats * (groups * row_cycles(layer, method, exact) + extra)
        fetching = repeats * layer.k * filters * (2 if method.is_bfloat16 else 4) / _WEIGHT_BYTES_A_CYCLE
        return math.cbrt(computing**3 + fetching**3)  # they overlap, but not fully

    def winograd_cycles(transforms: Transforms) -> float:
        positions = math.prod(one.size for one in transforms)
        vectors = ceil_div(channels * groups, target.lanes) + ceil_div(filters, target.lanes)
        extra = vectors * (_TRANSFORM_CYCLES + _SPILL_CYCLES * (positions > 36))
        return cycles(
            Layer(tiles(transforms), 1, channels, direct.columns), positions, extra, target_for(transforms, target)
        )

    choices = {
        f"{down.outputs}x{across.outputs}": (down, across)
        for down, across in product(*map(transforms_for, op.window.size, op.window.strides))
        if 1 < down.size * across.size <= _MOST_POSITIONS and error_growth(down) * error_growth(across) <= _MOST_GROWTH
    }
    costs = {name: winograd_cycles(transforms) for name, transforms in choices.items()}
    # The margin was fitted without Strassen's method, which rows of unknown samples rule out.
    costs[_DIRECT] = 0.9 * cycles(replace(direct, sample_rows=1), 1, 0, target)
    name = knobs.choose("winograd", costs, min(costs, key=costs.__getitem__))
    if name == _DIRECT:
        return None
    count, positions = tiles(choices[name]), math.prod(one.size for one in choices[name])
    # A block's transformed tiles should stay in L2, but weights that come from memory should pass only a few times.
    weight_bytes = positions * channels * filters * 4
    block_bytes = target.l2_bytes // 2 if weight_bytes <= target.l2_bytes // 2 else target.l2_bytes * 4 // 3
    fewest = 64 if weight_bytes > 8 * target.l2_bytes else 24
    most_tiles = max(min(block_bytes // (4 * positions * (channels * groups + filters)), 96), fewest)
    blocks = min(ceil_div(count, most_tiles), max(count // (FEWEST_PAIRED_ROWS + 2), 1))
    can_part = groups == 1 and filters % (threads * target.lanes) == 0
    should_part = can_part and blocks % threads and count < 24 * threads
    parts = knobs.choose("filter_parts", {1, threads if can_part else 1}, threads if should_part else 1)
    blocks = blocks if parts > 1 else ceil_div(blocks, threads) * threads
    (block_tiles,) = knobs.split("tiles", count, (ceil_div(count, blocks),), (min(count, 256),))
    return WinogradSchedule(choices[name], block_tiles, parts)
