"""Whether a conv is quicker by Winograd's method, and with which tiles."""

import math
from dataclasses import dataclass
from itertools import product

from compiler.ir.graph import Shape
from compiler.kernels.kernel import ceil_div
from compiler.kernels.winograd_transforms import SIZES, Transform
from compiler.target import Target

_MOST_POSITIONS = 36  # larger tiles in two dimensions lose too many bits
_WEIGHT_BYTES_A_CYCLE = 6  # from memory: transformed weights are up to four times as large
_TRANSFORM_CYCLES = 5  # for each vector of a transformed tile, there and back through the cache


@dataclass(frozen=True)
class WinogradSchedule:
    transforms: tuple[Transform, Transform]
    block_tiles: int
    parts: int  # of the filters, where there are too few tiles for every thread


def choose_winograd(result: Shape, taps: Shape, channels: int, target: Target, threads: int) -> WinogradSchedule | None:
    samples, *extents, filters = result
    vectors = ceil_div(filters, target.lanes)

    def tiles(transforms: tuple[Transform, ...]) -> int:
        return samples * math.prod(
            ceil_div(extent, one.outputs) for extent, one in zip(extents, transforms, strict=True)
        )

    def cycles(rows: int, products: int, transformed_vectors: int) -> float:
        computing = rows * (products * channels * vectors / 2 + transformed_vectors * _TRANSFORM_CYCLES)
        return math.hypot(computing, products * channels * filters * 4 / _WEIGHT_BYTES_A_CYCLE)

    def winograd_cycles(transforms: tuple[Transform, ...]) -> float:
        positions = math.prod(one.size for one in transforms)
        return cycles(tiles(transforms), positions, positions * (ceil_div(channels, target.lanes) + vectors))

    choices = [
        [
            Transform(size - count + 1, count)
            for size in SIZES
            if (size > count > 1 and size - count < 4) or size == count == 1
        ]
        for count in taps
    ]
    fitting = [(down, across) for down, across in product(*choices) if 1 < down.size * across.size <= _MOST_POSITIONS]
    best = min(fitting, key=winograd_cycles, default=None)
    if best is None or winograd_cycles(best) > 0.85 * cycles(samples * math.prod(extents), math.prod(taps), 0):
        return None
    positions = best[0].size * best[1].size
    # A block's transformed tiles should stay in L2, but weights that come from memory should pass only a few times.
    fewest = 64 if positions * channels * filters * 4 > 8 * target.l2_bytes else 24
    most_tiles = max(min(target.l2_bytes // 2 // (4 * positions * (channels + filters)), 96), fewest)
    blocks, parts = ceil_div(tiles(best), most_tiles), 1
    if blocks % threads and tiles(best) < 24 * threads and filters % (threads * target.lanes) == 0:
        parts = threads
    else:
        blocks = ceil_div(blocks, threads) * threads
    return WinogradSchedule(best, ceil_div(tiles(best), blocks), parts)
