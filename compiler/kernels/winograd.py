"""A conv with fewer multiplications: tiles of the image are transformed, contracted for each position, and turned back.

A task keeps its block of transformed tiles in scratch memory. The transforms would smear an infinity over a whole
tile, so a tile whose results are not all finite is done again directly. No tile spans samples.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, product

from compiler.ir.graph import FLOAT32, Array, DType
from compiler.ir.program import Program
from compiler.kernels.address import Address
from compiler.kernels.contraction import Contraction
from compiler.kernels.emitter import Emitter
from compiler.kernels.halves import convert
from compiler.kernels.kernel import Kernel, ceil_div
from compiler.kernels.lanes import across_lanes
from compiler.kernels.rows import Row, Sum, store_with_epilogue
from compiler.kernels.values import Index, Value
from compiler.kernels.winograd_transforms import Transform

_CACHED_IMAGE_BYTES = 12 << 20  # a larger one comes from memory, in more streams than the CPU follows by itself
_TILES_AHEAD = 2


@dataclass(frozen=True)
class WinogradConv(Kernel):
    """The operands are the image [N, H, W, C], the constants of `products`, the plain weights [taps, taps, C, filters],
    then the epilogue's other arguments and the result.

    `products` takes [parts, positions, groups, tiles, channels] to [..., tiles, filters]. A task does one part.
    """

    kind = "winograd"
    transforms: tuple[Transform, Transform]
    products: Contraction
    epilogue: Program

    @property
    def grid(self) -> tuple[int, int, int]:
        """Samples, and tiles down and across."""
        (samples, height, width, _), (down, across) = self.operands[-1].shape, self.transforms
        return samples, ceil_div(height, down.outputs), ceil_div(width, across.outputs)

    @property
    def tasks(self) -> int:
        return ceil_div(math.prod(self.grid), self.products.operands[0].shape[3]) * self.products.operands[0].shape[0]

    @property
    def flops(self) -> int:
        """Of the direct conv, so that rates compare."""
        taps = self.transforms[0].taps * self.transforms[1].taps
        return 2 * self.operands[-1].size * self.products.operands[0].shape[-1] * taps

    @property
    def product_dtype(self) -> DType:
        return self.products.product_dtype

    @property
    def applied_passes(self) -> set[str]:
        return {"winograd", *self.products.applied_passes}

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        _TaskWriter(self, code, addresses, task).write()


class _TaskWriter:
    def __init__(self, kernel: WinogradConv, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        self.kernel, self.code, self.addresses = kernel, code, addresses
        self.before, self.after = kernel.products.operands[0], kernel.products.operands[-1]
        self.parts, self.positions, self.groups, self.block, group_filters = self.after.shape
        self.filters = self.groups * group_filters
        self.part, self.first_tile = task % self.parts, task // self.parts * self.block
        self.weights_at = len(kernel.products.operands) - 1

    def write(self) -> None:
        kernel, code = self.kernel, self.code
        inputs, sums = (
            code.scratch(self.positions * layout.strides[1], FLOAT32) for layout in (self.before, self.after)
        )
        last_tile = math.prod(kernel.grid) - 1
        with code.loop(0, self.block) as at:  # a short last block repeats its last tile
            self._transform_input((self.first_tile + at).at_most(last_tile), inputs + at * self.before.strides[3])
        share = kernel.products.tasks // self.parts
        with code.loop(self.part * share, (self.part + 1) * share) as task:
            kernel.products.emit(code, [inputs, *self.addresses[1 : self.weights_at], sums], task)
        with code.loop(self.first_tile, (self.first_tile + self.block).at_most(last_tile + 1)) as tile:
            is_finite = self._transform_sums(tile, sums + (tile - self.first_tile) * self.after.strides[3])
            with code.when(~is_finite):
                self._convolve_directly(tile)

    def _pixel(self, operand: int, tile: Value, down: Index, across: Index) -> Row:
        """Past the edge it is the last pixel, which a tile's valid results do not depend on."""
        (_, rows, columns), transforms = self.kernel.grid, self.kernel.transforms
        (_, height, width, _), strides = self.kernel.operands[operand].shape, self.kernel.operands[operand].strides
        steps = [one.outputs * (1 if operand else one.stride) for one in transforms]
        y = (tile // columns % rows * steps[0] + down).at_most(height - 1)
        x = (tile % columns * steps[1] + across).at_most(width - 1)
        return Row(
            self.addresses[operand] + (tile // (rows * columns) * strides[0] + y * strides[1]) + x * strides[2],
            strides[3],
        )

    def _outer_rows(self, tile: Value, down: Index, across: Index) -> list[Row]:
        return [self._pixel(at, tile, down, across) for at in range(self.weights_at + 1, len(self.addresses))]

    def _transform_input(self, tile: Value, destination: Address) -> None:
        code, (down, across) = self.code, self.kernel.transforms
        image, step = self.kernel.operands[0], across.outputs * across.stride
        is_far = image.size * FLOAT32.itemsize > _CACHED_IMAGE_BYTES
        pixels = [[self._pixel(0, tile, y, x) for x in range(across.size)] for y in range(down.size)]
        for channel, count in code.pieces(image.shape[-1], code.lanes):
            rows = [_apply(across.of_input, [pixel.load(code, channel, count) for pixel in line]) for line in pixels]
            for pixel in chain(*(line[-step:] for line in pixels)) if is_far else ():
                (pixel.start + channel + _TILES_AHEAD * step * image.strides[2]).prefetch()
            for x, column in enumerate(zip(*rows, strict=True)):
                for y, value in enumerate(_apply(down.of_input, column)):
                    (destination + channel + (y * across.size + x) * self.before.strides[1]).store(value, count)

    def _transform_sums(self, tile: Value, source: Address) -> Value:
        """Gives whether all results were finite."""
        code, (down, across) = self.code, self.kernel.transforms
        # Backwards, so that a result past the edge is overwritten by the one whose place it took.
        pixels = {
            at: self._outer_rows(tile, *at) for at in product(range(down.outputs)[::-1], range(across.outputs)[::-1])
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
        code, (down, across), weights = self.code, self.kernel.transforms, self.kernel.operands[self.weights_at]
        channels, pixels = weights.shape[-2], down.outputs * across.outputs
        with code.loop(0, pixels) as countdown:
            y, x = (pixels - 1 - countdown) // across.outputs, (pixels - 1 - countdown) % across.outputs
            for channel, count in code.pieces(self.filters, code.lanes):
                column, total = self.part * self.filters + channel, code.variable(code.vector(0, FLOAT32))
                first = column // (weights.shape[-1] // self.groups) * channels
                with code.loop(0, down.taps * across.taps) as tap:
                    pixel = self._pixel(
                        0, tile, y * down.stride + tap // across.taps, x * across.stride + tap % across.taps
                    )
                    with code.loop(0, channels) as depth:
                        factor = Row.of(self.addresses[self.weights_at], weights, tap * channels + depth).load(
                            code, column, count
                        )
                        total.set(
                            (pixel.start + (first + depth) * pixel.stride).load(code.lanes, stride=0)
                            * convert(factor, FLOAT32)
                            + total.get()
                        )
                direct = Sum(total.get(), self._outer_rows(tile, y, x), column, count)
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
