"""How the microkernel multiplies and adds in each dtype, and how it wants its weights packed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from compiler.ir.contractions import sum_dtype
from compiler.ir.graph import BFLOAT16, FLOAT32, INT32, UINT8, Array, DType
from compiler.ir.layout import Layout
from compiler.kernels.kernel import ceil_div
from compiler.llvm.address import Address
from compiler.llvm.emitter import Emitter
from compiler.llvm.halves import convert
from compiler.llvm.values import Value, call_external
from compiler.target import Target

Accumulate = Callable[[Emitter, Value, Sequence[Value], Sequence[Value]], Value]
_INT16, _UINT32 = np.dtype("int16"), np.dtype("uint32")


@dataclass(frozen=True)
class Products:
    """One multiply-add for each lane. A loaded operand may be prepared as several vectors, to share that work."""

    sums: DType
    terms = 1  # of the sum, for each k

    def operand_registers(self, target: Target) -> int:
        return 1

    def arrange_k(self, k_axes: Layout) -> Layout:
        """The left operand's axes along K, with one element for each `terms` of them."""
        return k_axes

    def arrange_weights(self, k_axes: Layout, weights: Array) -> Array:
        """[..., K, columns], with `terms` of them in each element."""
        return weights

    def phases(self, unroll: int) -> list[tuple[range, Accumulate]]:
        """Which of the ks of one k-step are taken together, and how."""
        return [(range(k, k + 1), self.accumulate) for k in range(unroll)]

    def packed(self, code: Emitter, value: Value) -> Value:
        """A vector of the left operand, as a copy of it holds it."""
        return value

    def scalar(self, code: Emitter, address: Address) -> Sequence[Value]:
        return [address.load(code.lanes, stride=0)]

    def factor(self, code: Emitter, loaded: Value) -> Sequence[Value]:
        return [convert(loaded, self.sums)]

    def accumulate(self, code: Emitter, total: Value, scalar: Sequence[Value], factor: Sequence[Value]) -> Value:
        if self.sums == FLOAT32 and "fma" in code.target.features:
            return _assembly("vfmadd231ps $3, $2, $0", "=v,0,v,v", total, total, scalar[0], factor[0])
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

    def arrange_k(self, k_axes: Layout) -> Layout:
        """Each run of adjacent bytes is rounded up to whole fours. What is read past its end meets a zero weight."""
        outer = k_axes.merged().axes
        run = outer.pop()[0] if outer and outer[-1][1] == 1 else 1
        return k_axes.with_axes([*outer, (ceil_div(run, 4), 4)])

    def arrange_weights(self, k_axes: Layout, weights: Array) -> Array:
        runs = math.prod(self.arrange_k(k_axes).shape[:-1])
        *batch, _, columns = weights.shape
        return _in_words(weights.reshape(*batch, runs, -1, columns), 4).reshape(*batch, -1, columns)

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


@dataclass(frozen=True)
class Bfloat16Products(Products):
    """Two bfloat16 products in each lane, summed in float32. The left operand is rounded as it is packed."""

    terms = 2

    def arrange_weights(self, k_axes: Layout, weights: Array) -> Array:
        return _in_words(weights.astype(BFLOAT16), 8)  # whole k-steps

    def packed(self, code: Emitter, value: Value) -> Value:
        return _assembly("vcvtneps2bf16 $1, $0", "=v,v", code.vector(0, _INT16), value)

    def factor(self, code: Emitter, loaded: Value) -> Sequence[Value]:
        return [loaded]

    def accumulate(self, code: Emitter, total: Value, scalar: Sequence[Value], factor: Sequence[Value]) -> Value:
        return _assembly("vdpbf16ps $3, $2, $0", "=v,0,v,v", total, total, scalar[0], factor[0])


def _in_words(weights: Array, multiple: int) -> Array:
    """[..., K, columns], padded to a multiple along K, with neighbours along K sharing a 32-bit word."""
    *batch, k, columns = weights.shape
    padded = np.pad(weights, [(0, 0)] * len(batch) + [(0, -k % multiple), (0, 0)])
    words = padded.reshape(*batch, -1, INT32.itemsize // weights.itemsize, columns).swapaxes(-1, -2)
    return np.ascontiguousarray(words).view(INT32)[..., 0]


@dataclass(frozen=True)
class PairProducts(Products):
    """x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1, which also uses the CPU's idle add pipes.

    K goes in triples, one such pair and one plain product, so three multiply-adds take two FMAs and two adds.
    The output stage takes the terms x0 x1 and w0 w1 off the sums.
    """

    def phases(self, unroll: int) -> list[tuple[range, Accumulate]]:
        return [
            phase
            for first in range(0, unroll, 3)
            for phase in ((range(first, first + 2), self._pair), (range(first + 2, first + 3), self.accumulate))
        ]

    def _pair(self, code: Emitter, total: Value, x: Sequence[Value], w: Sequence[Value]) -> Value:
        """total + (x0 + w1)(x1 + w0), as assembly: LLVM would move the sums between registers, and spill them."""
        one, two = (f"{'z' if code.lanes == 16 else 'y'}mm{code.target.registers - back}" for back in (1, 2))
        text = f"vaddps $2, $5, %{one}; vaddps $3, $4, %{two}; vfmadd231ps %{one}, %{two}, $0"
        return _assembly(text, f"=v,0,v,v,v,v,~{{{one}}},~{{{two}}}", total, total, *x, *w)


def _assembly(text: str, constraints: str, like: Value, *operands: Value) -> Value:
    """It stays in the order written. Left free, LLVM sometimes gathers a loop's loads at its top, and spills them."""
    signature = ir.FunctionType(like.llvm.type, [operand.llvm.type for operand in operands])
    called = like.builder.asm(signature, text, constraints, [operand.llvm for operand in operands], side_effect=True)
    return Value(like.builder, called, like.dtype, like.lanes)


def products_for(left: DType, right: DType) -> Products:
    sums = sum_dtype(left, right)
    return ByteProducts(sums) if left != sums else Products(sums)
