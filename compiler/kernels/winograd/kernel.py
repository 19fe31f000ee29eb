"""A conv with fewer multiplications: tiles of the image are transformed, multiplied for each position, and turned back.

A task keeps its block of transformed tiles in scratch memory. The transforms spread each pixel's rounding error over
its whole tile, so a tile is done again directly if one of its windows is much fainter than its strongest pixel, or if a
result is not finite. No tile spans samples.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, product

from compiler.ir.graph import BOOL, FLOAT32, Array, DType
from compiler.ir.program import Program
from compiler.kernels.epilogue import Row, Sum, store_with_epilogue
from compiler.kernels.gemm.kernel import Gemm
from compiler.kernels.kernel import Kernel, Operand, ceil_div, round_up
from compiler.kernels.winograd.transforms import Transform
from compiler.llvm.address import Address
from compiler.llvm.emitter import Emitter
from compiler.llvm.halves import convert
from compiler.llvm.lanes import across_each, across_lanes
from compiler.llvm.values import Index, Value

_CACHED_IMAGE_BYTES = 12 << 20  # a larger one comes from memory, in more streams than the CPU follows by itself
_TILES_AHEAD = 2
# Errors grow with the norm of a tile's strongest pixel. Each window's sum of magnitudes must be this many times that.
_LEAST_WINDOW = 2


@dataclass(frozen=True)
class WinogradConv(Kernel):
    """The operands are the image [N, H, W, C], the weights and scaling tables of `gemm`, the typical weight of each
    channel [C], the plain weights [taps, taps, C, filters], then the epilogue's other arguments and the result.

    `gemm` takes [parts, positions, groups, tiles, channels] to [..., tiles, filters]. A task does one part.
    """

    kind = "winograd"
    transforms: tuple[Transform, Transform]
    gemm: Gemm
    epilogue: Program

    @property
    def grid(self) -> tuple[int, int, int]:
        """Samples, and tiles down and across."""
        (samples, height, width, _), (down, across) = self.operands[-1].shape, self.transforms
        return samples, ceil_div(height, down.outputs), ceil_div(width, across.outputs)

    @property
    def tasks(self) -> int:
        parts, _, _, block_tiles, _ = self.gemm.spec.layouts.left.shape
        return ceil_div(math.prod(self.grid), block_tiles) * parts

    @property
    def flops(self) -> int:
        """Of the direct conv, so that rates compare."""
        taps = self.transforms[0].taps * self.transforms[1].taps
        return 2 * self.operands[-1].size * self.gemm.spec.layouts.left.shape[-1] * taps

    @property
    def product_dtype(self) -> DType:
        return self.gemm.product_dtype

    @property
    def applied_passes(self) -> set[str]:
        return {"winograd", *self.gemm.applied_passes}

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        _TaskWriter(self, code, addresses, task).write()


class _TaskWriter:
    def __init__(self, kernel: WinogradConv, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        self.kernel, self.code, inner = kernel, code, kernel.gemm.spec.layouts
        operands = map(Operand, addresses, kernel.operands)
        self.image = next(operands)
        self.gemm_constants = [next(operands).start for _ in (inner.right, *inner.scaling)]
        self.channel_scales, self.weights, *self.epilogue_inputs, self.result = operands
        self.before, self.after = inner.left, inner.result
        self.parts, self.positions, self.groups, self.block, group_filters = self.after.shape
        self.filters = self.groups * group_filters
        self.part, self.first_tile = task % self.parts, task // self.parts * self.block

    def write(self) -> None:
        kernel, code = self.kernel, self.code
        inputs, sums = (
            code.scratch(self.positions * layout.strides[1], FLOAT32) for layout in (self.before, self.after)
        )
        last_tile, is_even = math.prod(kernel.grid) - 1, code.scratch(self.block, BOOL)
        with code.loop(0, self.block) as at:
            tile = (self.first_tile + at).at_most(last_tile)  # a short last block repeats its last tile
            self._transform_input(tile, inputs + at * self.before.strides[3])
            (is_even + at).store(self._is_even(tile))
        share = kernel.gemm.tasks // self.parts
        with code.loop(self.part * share, (self.part + 1) * share) as task:
            kernel.gemm.emit(code, [inputs, *self.gemm_constants, sums], task)
        with code.loop(self.first_tile, (self.first_tile + self.block).at_most(last_tile + 1)) as tile:
            at = tile - self.first_tile
            is_finite = self._transform_sums(tile, sums + at * self.after.strides[3])
            with code.when(~(is_finite & (is_even + at).load())):
                self._convolve_directly(tile)

    def _valid_outputs(self, tile: Value) -> tuple[Value, Value]:
        """Down and across. A tile at the edge has fewer."""
        (_, rows, columns), (down, across) = self.kernel.grid, self.kernel.transforms
        _, height, width, _ = self.result.layout.shape
        return (
            (height - tile // columns % rows * down.outputs).at_most(down.outputs),
            (width - tile % columns * across.outputs).at_most(across.outputs),
        )

    def _pixel(self, operand: Operand, tile: Value, down: Index, across: Index) -> Row:
        """Past the edge it is the last pixel, which a tile's valid results do not depend on."""
        (_, rows, columns), transforms = self.kernel.grid, self.kernel.transforms
        (_, height, width, _), strides = operand.layout.shape, operand.layout.strides
        steps = [one.outputs * (one.stride if operand is self.image else 1) for one in transforms]
        y = (tile // columns % rows * steps[0] + down).at_most(height - 1)
        x = (tile % columns * steps[1] + across).at_most(width - 1)
        return Row(
            operand.start + (tile // (rows * columns) * strides[0] + y * strides[1]) + x * strides[2],
            strides[3],
        )

    def _epilogue_rows(self, tile: Value, down: Index, across: Index) -> list[Row]:
        return [self._pixel(operand, tile, down, across) for operand in (*self.epilogue_inputs, self.result)]

    def _transform_input(self, tile: Value, destination: Address) -> None:
        code, (down, across) = self.code, self.kernel.transforms
        image, step = self.image.layout, across.outputs * across.stride
        is_far = image.size * FLOAT32.itemsize > _CACHED_IMAGE_BYTES
        pixels = [[self._pixel(self.image, tile, y, x) for x in range(across.size)] for y in range(down.size)]
        for channel, count in code.pieces(image.shape[-1], code.lanes):
            rows = [_apply(across.of_input, [pixel.load(code, channel, count) for pixel in line]) for line in pixels]
            for pixel in chain(*(line[-step:] for line in pixels)) if is_far else ():
                (pixel.start + channel + _TILES_AHEAD * step * image.strides[2]).prefetch()
            for x, column in enumerate(zip(*rows, strict=True)):
                for y, value in enumerate(_apply(down.of_input, column)):
                    (destination + channel + (y * across.size + x) * self.before.strides[1]).store(value, count)

    def _is_even(self, tile: Value) -> Value:
        """Whether, in each group, every window is strong enough beside the tile's strongest pixel."""
        code, (down, across) = self.code, self.kernel.transforms
        pitch = round_up(across.size, code.lanes)
        sizes, is_even = code.scratch(down.size * pitch, FLOAT32), code.variable(code.index(1).to(BOOL))
        lines, pixels = self._valid_outputs(tile)
        with code.loop(0, self.groups) as group:
            least = self._measure_pixels(tile, group, sizes, pitch) * _LEAST_WINDOW
            with code.loop(0, lines) as y, code.loop(0, pixels) as x:
                corner = sizes + (y * (down.stride * pitch) + x * across.stride)
                taps = product(range(down.taps), range(across.taps))
                window = reduce(operator.add, ((corner + (line * pitch + tap)).load() for line, tap in taps))
                is_even.set(is_even.get() & (window >= least))
        return is_even.get()

    def _measure_pixels(self, tile: Value, group: Value, sizes: Address, pitch: int) -> Value:
        """Stores each pixel's sum of magnitudes, with a channel counted at the size of its weights.

        Gives a bound on the largest Euclidean norm of a pixel, which unlike a sum of squares cannot underflow.
        """
        code, (down, across), channels = self.code, self.kernel.transforms, self.before.shape[-1]
        zero, first = code.vector(0, FLOAT32), group * channels
        largest_term, largest_size = code.variable(zero), code.variable(zero)
        with code.loop(0, down.size) as y:
            for left in range(0, across.size, code.lanes):
                pixels = [self._pixel(self.image, tile, y, x) for x in range(across.size)[left : left + code.lanes]]
                totals = [code.variable(zero) for _ in pixels]
                for channel, count in code.pieces(channels, code.lanes):
                    scale = (self.channel_scales.start + first + channel).load(code.lanes, count)
                    terms = [(pixel.load(code, first + channel, count) * scale).intrinsic("fabs") for pixel in pixels]
                    for term, total in zip(terms, totals, strict=True):
                        total.set(term + total.get())
                    largest_term.set(reduce(Value.at_least, terms).at_least(largest_term.get()))
                line = across_each(operator.add, [total.get() for total in totals])
                (sizes + y * pitch + left).store(line)
                largest_size.set(line.at_least(largest_size.get()))
        term, size = (across_lanes(Value.at_least, most.get()).lane(0) for most in (largest_term, largest_size))
        return term.intrinsic("sqrt") * size.intrinsic("sqrt")

    def _transform_sums(self, tile: Value, source: Address) -> Value:
        """Gives whether all results were finite."""
        code, (down, across) = self.code, self.kernel.transforms
        # Backwards, so that a result past the edge is overwritten by the one whose place it took.
        pixels = {
            at: self._epilogue_rows(tile, *at) for at in product(range(down.outputs)[::-1], range(across.outputs)[::-1])
        }
        poison = code.variable(code.vector(0, FLOAT32))
        for channel, count in code.pieces(self.filters, code.lanes):
            lines = (range(y * across.size, (y + 1) * across.size) for y in range(down.size))
            rows = [
                _apply(
                    across.of_products,
                    [(source + channel + at * self.after.strides[1]).load(code.lanes, count) for at in line],
                )
                for line in lines
            ]
            results = [_apply(down.of_products, column) for column in zip(*rows, strict=True)]
            poison.set(reduce(operator.add, (reduce(operator.add, column) for column in results)) * 0 + poison.get())
            column = self.part * self.filters + channel
            sums = [Sum(results[x][y], outer, column, count) for (y, x), outer in pixels.items()]
            store_with_epilogue(code, self.kernel.epilogue, sums)
        return across_lanes(operator.add, poison.get()).lane(0).equals(0)

    def _convolve_directly(self, tile: Value) -> None:
        """A line of the tile at a time, so that each weight serves several pixels."""
        (down, across), weights = self.kernel.transforms, self.weights.layout
        channels, group_filters = weights.shape[-2], self.after.shape[-1]
        code = self.code.with_lanes(2 * self.code.lanes) if group_filters % (2 * self.code.lanes) == 0 else self.code
        (lines, pixels), held = self._valid_outputs(tile), code.scratch(across.outputs * code.lanes, FLOAT32)
        for channel, count in code.pieces(self.filters, code.lanes):
            column, first = self.part * self.filters + channel, channel // group_filters * channels
            with code.loop(0, lines) as y:
                totals = [code.variable(code.vector(0, FLOAT32)) for _ in range(across.outputs)]
                with code.loop(0, down.taps * across.taps) as tap:
                    line, left = y * down.stride + tap // across.taps, tap % across.taps
                    starts = [
                        self._pixel(self.image, tile, line, left + x * across.stride).start for x in range(len(totals))
                    ]
                    with code.loop(0, channels) as k:
                        row = Row.of(self.weights.start, weights, tap * channels + k)
                        factor = convert(row.load(code, column, count), FLOAT32)
                        for start, total in zip(starts, totals, strict=True):
                            total.set((start + (first + k)).load(code.lanes, stride=0) * factor + total.get())
                for at, total in enumerate(totals):
                    (held + at * code.lanes).store(total.get())
                with code.loop(0, pixels) as x:
                    direct = Sum(
                        (held + x * code.lanes).load(code.lanes), self._epilogue_rows(tile, y, x), column, count
                    )
                    store_with_epilogue(code, self.kernel.epilogue, [direct])


def _apply(matrix: Array, values: Sequence[Value]) -> list[Value]:
    """Even and odd terms are summed apart, so that the rows of opposite points, which differ in a sign, share them."""
    halves: dict[tuple[tuple[int, float], ...], Value] = {}
    results = []
    for row in matrix:
        signed = []
        for parity in (0, 1):
            if terms := [(at, float(row[at])) for at in range(parity, len(row), 2) if row[at]]:
                sign = math.copysign(1, terms[-1][1])
                key = tuple((at, factor * sign) for at, factor in sorted(terms, key=lambda term: abs(term[1]) != 1))
                if key not in halves:
                    halves[key] = reduce(operator.add, (values[at] * factor for at, factor in key))
                signed.append(halves[key] * sign)
        results.append(reduce(operator.add, signed))
    return results
