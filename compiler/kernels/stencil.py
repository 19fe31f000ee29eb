"""Pools, and convs with narrow groups: a vector of channels is reduced over its window, with no help from others."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product

from compiler.ir.contractions import Conv, Pool, sum_dtype
from compiler.ir.functions import neutral_element
from compiler.ir.graph import FLOAT32, FLOAT64, Shape
from compiler.ir.program import Program
from compiler.kernels.buffers import BufferView
from compiler.kernels.epilogue import Row, Sum, store_with_epilogue
from compiler.kernels.kernel import LONGEST_FLOAT32_SUM, TASK_ELEMENTS, Kernel, Launch, ceil_div, layouts_of
from compiler.kernels.knobs import Decision, Knobs, Tuning, TuningTask
from compiler.llvm.address import Address, offset_of
from compiler.llvm.emitter import Emitter
from compiler.llvm.functions import EMITTERS
from compiler.llvm.halves import convert
from compiler.llvm.values import Index, Value
from compiler.target import Target

_MOST_PIXELS = 8
_MOST_LINES = 4
_LONGEST_RUN = 16  # of a line's taps in one turn of the loop, so that the code does not grow with the window
_MOST_UNROLLED_TAPS = 9  # unrolled, each load keeps one stride, which the CPU's prefetcher can follow


def _choose_tile(height: int, width: int, sharing: int, target: Target, knobs: Knobs) -> Shape:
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
        code = code.widened_for(one.dtype for one in self.epilogue.instructions)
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

    def _tap_runs(self, code: Emitter) -> Iterator[tuple[Index, Index, int]]:
        """Walks the window, giving the offset in the image of each run of taps, its first tap, and its length."""
        image = self.operands[0]
        lines, (taps, tap_stride) = image.pick(range(self._rank - 1, len(image.shape) - 2)), image.axes[-2]
        is_unrolled = lines.size * taps * self._group_width <= _MOST_UNROLLED_TAPS
        for line in range(lines.size) if is_unrolled else (at for at, _ in code.pieces(lines.size, 1)):
            if taps <= _LONGEST_RUN:
                yield offset_of(lines, line), line * taps, taps
            else:
                for first, length in code.pieces(taps, _LONGEST_RUN):
                    yield offset_of(lines, line) + first * tap_stride, line * taps + first, length

    def _readers(self, taps: int) -> dict[int, list[tuple[int, int]]]:
        """For each offset along a line of the image, in order, the tile's pixels that read it and with which tap."""
        strides, readers = self.operands[0].strides, defaultdict(list)
        for at, tap in product(range(self.tile[1]), range(taps)):
            readers[at * strides[self._rank - 2] + tap * strides[-2]].append((at, tap))
        return dict(sorted(readers.items()))

    def _reduce(self, code: Emitter, corner: Address, weights: Address, channel: Index, count: int) -> list[Value]:
        image, (lines, pixels), width = self.operands[0], self.tile, self._group_width
        result = sum_dtype(image.dtype, self.operands[1].dtype) if self.weighted else image.dtype
        is_long = math.prod(image.shape[self._rank - 1 : -1]) > LONGEST_FLOAT32_SUM
        dtype = FLOAT64 if is_long and self.function == "add" and result == FLOAT32 else result
        neutral = code.vector(neutral_element(self.function, dtype), dtype)
        totals = [[code.variable(neutral) for _ in range(pixels)] for _ in range(lines)]
        for run_offset, first_tap, taps in self._tap_runs(code):
            start = corner + run_offset + channel * image.strides[-1]
            sums = [[variable.get() for variable in line] for line in totals]
            for member in range(width):
                # Each lane takes this member of its own group.
                picks = [min(lane, count - 1) // width * width + member for lane in range(code.lanes)]
                rows = (
                    Row.of(weights, self.operands[1], (first_tap + tap) * width + member)
                    for tap in range(taps * self.weighted)
                )
                factors = [convert(row.load(code, channel, count), result).to(dtype) for row in rows]
                for y, (offset, readers) in product(range(lines), self._readers(taps).items()):
                    pixel = Row(start + (y * image.strides[self._rank - 3] + offset), image.strides[-1])
                    value = pixel.load(code, 0, count).to(dtype)
                    value = value.shuffle(picks) if width > 1 else value
                    for at, tap in readers:
                        sums[y][at] = EMITTERS[self.function](value * factors[tap] if factors else value, sums[y][at])
            for variable, total in zip(chain(*totals), chain(*sums), strict=True):
                variable.set(total)
        return [variable.get().to(result) for variable in chain(*totals)]


def lower_stencil(
    op: Pool | Conv,
    inputs: Sequence[BufferView],
    epilogue_inputs: Sequence[BufferView],
    result: BufferView,
    epilogue: Program,
    target: Target,
    tuning: Tuning,
) -> Launch:
    (image, *weights), window = inputs, op.window
    views = [image.seen_as(window.look(image.layout)), *weights, *epilogue_inputs, result]
    *planes, height, width, channels = result.layout.shape
    function, group_width = (op.function, 1) if isinstance(op, Pool) else ("add", weights[0].layout.shape[-2])
    form = f"{function} of {image.layout.dtype}, {window}, groups of {group_width}"
    decision = Decision.of(TuningTask("stencil", form, (math.prod(planes), height, width, channels)), tuning)
    # Wider groups are bound by their arithmetic, and strided pools by memory.
    is_shared = len(window.size) > 1 and (group_width if weights else max(window.strides)) == 1
    sharing = ceil_div(window.size[-2], window.strides[-2]) if is_shared else 1
    tile = _choose_tile(height, width, sharing, target, decision.knobs)
    return Launch(Stencil(layouts_of(views), function, bool(weights), epilogue, tile), views, decision)
