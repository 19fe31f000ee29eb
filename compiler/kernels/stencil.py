"""Pools, and convs with narrow groups: a vector of channels is reduced over its window, with no help from others."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from compiler.ir.contractions import sum_dtype
from compiler.ir.program import Program, neutral_element
from compiler.kernels.address import Address, offset_of
from compiler.kernels.emitter import Emitter
from compiler.kernels.functions import EMITTERS
from compiler.kernels.halves import convert
from compiler.kernels.kernel import TASK_ELEMENTS, Kernel, Row, Sum, ceil_div, store_with_epilogue
from compiler.kernels.values import Index, Value

_PIXELS = 8  # neighbours that are computed together: they share loads, and hide each other's latency


@dataclass(frozen=True)
class Stencil(Kernel):
    """The operands are the image [lines..., x, taps..., C], weights [taps..., group width, C] if `weighted`, then the
    epilogue's other arguments and the result, all [lines..., x, C]."""

    kind = "stencil"
    function: str
    weighted: bool
    epilogue: Program

    @property
    def _rank(self) -> int:
        return len(self.operands[-1].shape)

    @property
    def _group_width(self) -> int:
        return self.operands[1].shape[-2] if self.weighted else 1

    @property
    def _lines(self) -> int:
        return math.prod(self.operands[-1].shape[:-2])

    @property
    def _task_lines(self) -> int:
        return ceil_div(TASK_ELEMENTS // 4, self.operands[-1].size // self._lines)

    @property
    def tasks(self) -> int:
        return ceil_div(self._lines, self._task_lines)

    @property
    def flops(self) -> int:
        return 2 * self.operands[0].size * self._group_width * self.weighted

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        code = code.widened_for(step.dtype for step in self.epilogue.steps)
        *_, width, channels = self.operands[-1].shape
        line_axes = range(self._rank - 2)
        outer = list(zip(addresses, self.operands, strict=True))[1 + self.weighted :]
        with code.loop(task * self._task_lines, ((task + 1) * self._task_lines).at_most(self._lines)) as line:
            image = addresses[0] + offset_of(self.operands[0].pick(line_axes), line)
            starts = [(start + offset_of(layout.pick(line_axes), line), layout.strides) for start, layout in outer]
            for x, pixels in code.pieces(width, ceil_div(width, ceil_div(width, _PIXELS))):
                corner = image + x * self.operands[0].strides[self._rank - 2]
                for channel, count in code.pieces(channels, code.lanes - code.lanes % self._group_width):
                    sums = []
                    for at, total in enumerate(self._reduce(code, corner, addresses[1], pixels, channel, count)):
                        rows = [Row(start + (x + at) * strides[-2], strides[-1]) for start, strides in starts]
                        sums.append(Sum(total, rows, channel, count))
                    store_with_epilogue(code, self.epilogue, sums)

    def _reduce(
        self, code: Emitter, corner: Address, weights: Address, pixels: int, channel: Index, count: int
    ) -> list[Value]:
        image = self.operands[0]
        tap_lines = image.pick(range(self._rank - 1, len(image.shape) - 2))
        (taps, tap_stride), pixel_stride = image.axes[-2], image.strides[self._rank - 2]
        dtype = sum_dtype(image.dtype, self.operands[1].dtype) if self.weighted else image.dtype
        neutral = code.vector(neutral_element(self.function, dtype), dtype)
        totals = [code.variable(neutral) for _ in range(pixels)]
        with code.loop(0, tap_lines.size) as tap_line:
            start = corner + offset_of(tap_lines, tap_line)
            offsets = {at * pixel_stride + tap * tap_stride for at in range(pixels) for tap in range(taps)}
            loaded = {
                at: Row(start + at, image.strides[-1]).load(code, channel, count).to(dtype) for at in sorted(offsets)
            }
            sums, width = [variable.get() for variable in totals], self._group_width
            for member in range(width):
                # Each lane takes this member of its own group.
                picks = [min(lane, count - 1) // width * width + member for lane in range(code.lanes)]
                terms = {at: value.shuffle(picks) for at, value in loaded.items()} if width > 1 else loaded
                factors = [
                    Row.of(weights, self.operands[1], (tap_line * taps + tap) * width + member).load(
                        code, channel, count
                    )
                    for tap in range(taps * self.weighted)
                ]
                for at, tap in product(range(pixels), range(taps)):
                    term = terms[at * pixel_stride + tap * tap_stride]
                    sums[at] = EMITTERS[self.function](
                        term * convert(factors[tap], dtype) if factors else term, sums[at]
                    )
            for variable, total in zip(totals, sums, strict=True):
                variable.set(total)
        return [variable.get() for variable in totals]
