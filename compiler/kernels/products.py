"""How a contraction multiplies and adds in each dtype, and how it wants its weights packed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from compiler.ir.contractions import sum_dtype
from compiler.ir.graph import INT32, UINT8, Array, DType
from compiler.ir.layout import Layout
from compiler.kernels.address import Address
from compiler.kernels.emitter import Emitter
from compiler.kernels.halves import convert
from compiler.kernels.values import Value, call_external
from compiler.target import Target

Accumulate = Callable[[Emitter, Value, Sequence[Value], Sequence[Value]], Value]
_INT16, _UINT32 = np.dtype("int16"), np.dtype("uint32")


@dataclass(frozen=True)
class Products:
    """One multiply-add for each lane. A loaded operand may be prepared as several vectors, to share that work."""

    sums: DType
    terms = 1  # of the sum, in one step

    def operand_registers(self, target: Target) -> int:
        return 1

    def arrange(self, depth: Layout, weights: Array) -> tuple[Layout, Array]:
        """The left operand's depth axes and the weights [..., depth, columns], in steps."""
        return depth, weights

    def phases(self, steps: int) -> list[tuple[range, Accumulate]]:
        """Which steps are taken together, and how."""
        return [(range(step, step + 1), self.accumulate) for step in range(steps)]

    def scalar(self, code: Emitter, address: Address) -> Sequence[Value]:
        return [address.load(code.lanes, stride=0)]

    def factor(self, code: Emitter, loaded: Value) -> Sequence[Value]:
        return [convert(loaded, self.sums)]

    def accumulate(self, code: Emitter, total: Value, scalar: Sequence[Value], factor: Sequence[Value]) -> Value:
        if self.sums.kind == "f":
            return scalar[0].intrinsic("fmuladd", factor[0], total)
        return total + scalar[0] * factor[0]


@dataclass(frozen=True)
class ByteProducts(Products):
    """Four unsigned bytes by four signed bytes in each 32-bit lane, exactly.

    Without VNNI the bytes are widened to 16 bits first: the byte instruction of AVX2 saturates at 32,767.
    """

    terms = 4

    def operand_registers(self, target: Target) -> int:
        return 1 if target.has_byte_dot else 2 if target.lanes > 4 else 3

    def arrange(self, depth: Layout, weights: Array) -> tuple[Layout, Array]:
        """Each run of adjacent bytes is rounded up to whole fours. What is read past its end meets a zero weight."""
        outer = depth.merged().axes
        run = outer.pop()[0] if outer and outer[-1][1] == 1 else 1
        *batch, _, columns = weights.shape
        runs = np.pad(weights.reshape(*batch, -1, run, columns), [(0, 0)] * (len(batch) + 1) + [(0, -run % 4), (0, 0)])
        fours = np.ascontiguousarray(runs.reshape(*batch, -1, 4, columns).swapaxes(-1, -2)).view(INT32)[..., 0]
        return depth.with_axes([*outer, (runs.shape[-2] // 4, 4)]), fours

    def scalar(self, code: Emitter, address: Address) -> Sequence[Value]:
        return self._split(code, address.as_type(_UINT32).load(code.lanes, stride=0, alignment=1))

    def factor(self, code: Emitter, loaded: Value) -> Sequence[Value]:
        return self._split(code, loaded)

    def _split(self, code: Emitter, fours: Value) -> Sequence[Value]:
        if code.target.has_byte_dot:
            return [fours.bits_as(UINT8)]
        if code.lanes == 4:
            return [((fours << shift) >> 24).bits_as(INT32) for shift in (0, 8, 16, 24)]
        pairs = fours.bits_as(np.dtype(f"{fours.dtype.kind}2"))
        return [((pairs << shift) >> 8).bits_as(_INT16) for shift in (0, 8)]

    def accumulate(self, code: Emitter, total: Value, scalar: Sequence[Value], factor: Sequence[Value]) -> Value:
        def instruction(name: str, *operands: Value) -> Value:
            called = call_external(code.builder, name, total.llvm.type, [operand.llvm for operand in operands])
            return Value(code.builder, called, INT32, code.lanes)

        if code.target.has_byte_dot:
            return instruction(f"llvm.x86.avx512.vpdpbusd.{32 * code.lanes}", total, scalar[0], factor[0])
        pair_products = {8: "llvm.x86.avx2.pmadd.wd", 16: "llvm.x86.avx512.pmaddw.d.512"}.get(code.lanes)
        for left, right in zip(scalar, factor, strict=True):
            total += instruction(pair_products, left, right) if pair_products else left * right
        return total


def products_for(left: DType, right: DType) -> Products:
    sums = sum_dtype(left, right)
    return ByteProducts(sums) if left != sums else Products(sums)


def pack_panels(weights: Array, width: int) -> Array:
    """[..., depth, columns] as [..., panels, depth, width]."""
    missing = -weights.shape[-1] % width
    if missing:
        weights = np.pad(weights, [(0, 0)] * (weights.ndim - 1) + [(0, missing)])
    return weights.reshape(*weights.shape[:-1], -1, width).swapaxes(-2, -3)
