"""Whether a conv is quicker by Winograd's method, and with which tiles."""

import math
from dataclasses import dataclass
from itertools import product

from compiler.ir.graph import Shape
from compiler.kernels.contraction_schedule import Method, row_cycles
from compiler.kernels.kernel import ceil_div
from compiler.kernels.knobs import Knobs
from compiler.kernels.winograd_transforms import Transform, is_accurate, transforms_for
from compiler.target import Target

_WEIGHT_BYTES_A_CYCLE = 8  # from memory: transformed weights are up to four times as large
_TRANSFORM_CYCLES = 4.5  # for each vector of a transformed tile, there and back through the cache
_SPILL_CYCLES = 2  # more, for a tile that is too large for the registers
_DIRECT = "direct"

Transforms = tuple[Transform, Transform]


@dataclass(frozen=True)
class WinogradSchedule:
    transforms: Transforms
    block_tiles: int
    parts: int  # of the filters, where there are too few tiles for every thread


def choose_winograd(
    result: Shape, weights: Shape, groups: int, target: Target, threads: int, knobs: Knobs
) -> WinogradSchedule | None:
    (samples, *extents, filters), (*taps, channels, _) = result, weights
    methods = [Method(), Method(is_staged=True, is_paired=True)][: 1 + target.has_add_pipes]

    def tiles(transforms: Transforms) -> int:
        counts = (ceil_div(extent, one.outputs) for extent, one in zip(extents, transforms, strict=True))
        return samples * math.prod(counts)

    def product_cycles(depth: int) -> float:
        return groups * min(row_cycles(depth, filters // groups, method, target) for method in methods)

    def with_weights(computing: float, products: int) -> float:
        fetching = products * channels * filters * 4 / _WEIGHT_BYTES_A_CYCLE
        return float((computing**3 + fetching**3) ** (1 / 3))  # they overlap, but not fully

    def winograd_cycles(transforms: Transforms) -> float:
        positions = math.prod(one.size for one in transforms)
        vectors = ceil_div(channels * groups, target.lanes) + ceil_div(filters, target.lanes)
        each = product_cycles(channels) + vectors * (_TRANSFORM_CYCLES + _SPILL_CYCLES * (positions > 36))
        return with_weights(tiles(transforms) * positions * each, positions)

    choices = {
        f"{down.outputs}x{across.outputs}": (down, across)
        for down, across in product(*map(transforms_for, taps))
        if down.outputs * across.outputs > 1 and is_accurate(down, across)
    }
    pixel_cycles = product_cycles(math.prod(taps) * channels) * (0.75 if target.rounds_to_bfloat16 else 1)
    costs = {name: winograd_cycles(transforms) for name, transforms in choices.items()}
    costs[_DIRECT] = 0.95 * with_weights(samples * math.prod(extents) * pixel_cycles, math.prod(taps))
    name = knobs.choose("winograd", costs, min(costs, key=costs.__getitem__))
    if name == _DIRECT:
        return None
    count, positions = tiles(choices[name]), math.prod(one.size for one in choices[name])
    # A block's transformed tiles should stay in L2, but weights that come from memory should pass only a few times.
    fewest = 64 if positions * channels * filters * 4 > 8 * target.l2_bytes else 24
    most_tiles = max(min(target.l2_bytes // 2 // (4 * positions * (channels * groups + filters)), 96), fewest)
    blocks = ceil_div(count, most_tiles)
    can_part = groups == 1 and filters % (threads * target.lanes) == 0
    should_part = can_part and blocks % threads and count < 24 * threads
    parts = knobs.choose("filter_parts", {1, threads if can_part else 1}, threads if should_part else 1)
    blocks = blocks if parts > 1 else ceil_div(blocks, threads) * threads
    (block_tiles,) = knobs.split("tiles", count, (ceil_div(count, blocks),), (min(count, 256),))
    return WinogradSchedule(choices[name], block_tiles, parts)
