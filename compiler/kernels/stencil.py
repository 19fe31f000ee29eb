"""Pools, and convs with narrow groups: a vector of channels is reduced over its window, with no help from others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, product

from compiler.ir.contractions import sum_dtype
from compiler.ir.graph import FLOAT32, FLOAT64, Shape
from compiler.ir.program import Program, neutral_element
from compiler.kernels.address import Address, offset_of
from compiler.kernels.emitter import Emitter
from compiler.kernels.functions import EMITTERS
from compiler.kernels.halves import convert
from compiler.kernels.kernel import LONGEST_FLOAT32_SUM, TASK_ELEMENTS, Kernel, Row, Sum, ceil_div, store_with_epilogue
from compiler.kernels.knobs import Knobs
from compiler.kernels.values import Index, Value
from compiler.target import Target

_MOST_PIXELS = 8
_MOST_LINES = 4
_MOST_UNROLLED_TAPS = 9  # unrolled, each load keeps one stride, which the CPU's prefetcher can follow


def choose_stencil_tile(height: int, width: int, sharing: int, target: Target, knobs: Knobs) -> Shape:
    """Neighbours share loads and hide each other's latency. `sharing` is how many lines' windows hold one pixel."""
    most = min(_MOST_PIXELS, width)
    (pixels,) = knobs.split("pixels", width, (ceil_div(width, ceil_div(width, most)),), (most,))
    tallest = min(_MOST_LINES, height, max(target.registers * 2 // 3 // pixels, 1))

    def cost(lines: int) -> float:
        return ceil_div(height, lines) * (4 * lines + sharing - 1)

    (lines,) = knobs.split("lines", height, (min(range(1, tallest + 1), key=cost),), (tallest,))
    return lines, pixels


@dataclass(frozen=True)
class Stencil(Kernel):
    """The operands are the image [planes..., y, x, taps..., C], weights [taps..., group width, C] if `weighted`, then
    the epilogue's other arguments and the result, all [planes..., y, x, C]. The last tile overlaps the one before."""

    kind = "stencil"
    function: str
    weighted: bool
    epilogue: Program
    tile: Shape  # lines and pixels

    @property
    def _rank(self) -> int:
        return len(self.operands[-1].shape)

    @property
    def _group_width(self) -> int:
        return self.operands[1].shape[-2] if self.weighted else 1

    @property
    def _bands(self) -> int:
        *planes, height, _, _ = self.operands[-1].shape
        return math.prod(planes) * ceil_div(height, self.tile[0])

    @property
    def _task_bands(self) -> int:
        return ceil_div(TASK_ELEMENTS // 4, self.operands[-1].size // self._bands)

    @property
    def tasks(self) -> int:
        return ceil_div(self._bands, self._task_bands)

    @property
    def flops(self) -> int:
        return 2 * self.operands[0].size * self._group_width * self.weighted

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        code = code.widened_for(step.dtype for step in self.epilogue.steps)
        (*planes, height, width, channels), (lines, pixels) = self.operands[-1].shape, self.tile
        operands = list(zip(addresses, self.operands, strict=True))
        with (
            code.loop(task * self._task_bands, ((task + 1) * self._task_bands).at_most(self._bands)) as band,
            code.loop(0, width, pixels) as left,
        ):
            plane, top = band // ceil_div(height, lines), band % ceil_div(height, lines) * lines
            corner = (plane * height + top.at_most(height - lines)) * width + left.at_most(width - pixels)
            image, *outer = (
                (start + offset_of(layout.pick(range(len(planes) + 2)), corner), layout.strides)
                for start, layout in (operands[0], *operands[1 + self.weighted :])
            )
            for channel, count in code.pieces(channels, code.lanes - code.lanes % self._group_width):
                totals, sums = self._reduce(code, image[0], addresses[1], channel, count), []
                for (y, x), total in zip(product(range(lines), range(pixels)), totals, strict=True):
                    rows = [Row(start + (y * steps[-3] + x * steps[-2]), steps[-1]) for start, steps in outer]
                    sums.append(Sum(total, rows, channel, count))
                store_with_epilogue(code, self.epilogue, sums)

    def _reduce(self, code: Emitter, corner: Address, weights: Address, channel: Index, count: int) -> list[Value]:
        image, (lines, pixels), width = self.operands[0], self.tile, self._group_width
        tap_lines = image.pick(range(self._rank - 1, len(image.shape) - 2))
        (taps, tap_stride), (line_stride, pixel_stride) = image.axes[-2], image.strides[self._rank - 3 : self._rank - 1]
        result = sum_dtype(image.dtype, self.operands[1].dtype) if self.weighted else image.dtype
        is_long_sum = self.function == "add" and result == FLOAT32 and tap_lines.size * taps > LONGEST_FLOAT32_SUM
        dtype = FLOAT64 if is_long_sum else result
        neutral = code.vector(neutral_element(self.function, dtype), dtype)
        totals = [[code.variable(neutral) for _ in range(pixels)] for _ in range(lines)]
        readers: dict[int, list[tuple[int, int]]] = {}
        for at, tap in product(range(pixels), range(taps)):
            readers.setdefault(at * pixel_stride + tap * tap_stride, []).append((at, tap))
        is_unrolled = tap_lines.size * taps * width <= _MOST_UNROLLED_TAPS
        for tap_line in range(tap_lines.size) if is_unrolled else (at for at, _ in code.pieces(tap_lines.size, 1)):
            start = corner + offset_of(tap_lines, tap_line) + channel * image.strides[-1]
            sums = [[variable.get() for variable in line] for line in totals]
            for member in range(width):
                # Each lane takes this member of its own group.
                picks = [min(lane, count - 1) // width * width + member for lane in range(code.lanes)]
                rows = (
                    Row.of(weights, self.operands[1], (tap_line * taps + tap) * width + member)
                    for tap in range(taps * self.weighted)
                )
                factors = [convert(row.load(code, channel, count), result).to(dtype) for row in rows]
                for y, offset in product(range(lines), sorted(readers)):
                    value = Row(start + (y * line_stride + offset), image.strides[-1]).load(code, 0, count).to(dtype)
                    value = value.shuffle(picks) if width > 1 else value
                    for at, tap in readers[offset]:
                        sums[y][at] = EMITTERS[self.function](value * factors[tap] if factors else value, sums[y][at])
            for variable, total in zip(chain(*totals), chain(*sums), strict=True):
                variable.set(total)
        return [variable.get().to(result) for variable in chain(*totals)]
