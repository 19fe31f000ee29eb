"""Scalars and vectors of generated code, with Python's operators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from llvmlite import ir

from compiler.ir.graph import BOOL, FLOAT32, FLOAT64, HALVES, INT32, INT64, DType

INDEX = INT64
POINTER = ir.PointerType()


@cache
def llvm_type(dtype: DType, lanes: int = 1) -> Any:
    """Halves are held as their bits, because LLVM would call a library for them on CPUs that cannot convert them."""
    floats = {FLOAT32: ir.FloatType(), FLOAT64: ir.DoubleType()}
    element = floats.get(dtype) or ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)
    return element if lanes == 1 else ir.VectorType(element, lanes)


@lru_cache(maxsize=4096)
def _constant(data: bytes, dtype: DType) -> Any:
    elements = [llvm_type(dtype)(number) for number in np.frombuffer(data, "u2" if dtype in HALVES else dtype).tolist()]
    return elements[0] if len(elements) == 1 else ir.Constant(llvm_type(dtype, len(elements)), elements)


@lru_cache(maxsize=4096)
def _whole_number(number: int, dtype: DType, lanes: int) -> Any:
    return _constant(np.full(lanes, number, dtype).tobytes(), dtype)


def literal(builder: Any, numbers: Any, dtype: DType, lanes: int = 1) -> Value:
    """One number for all lanes, or one for each."""
    if isinstance(numbers, int):  # most are offsets, and NumPy would take longer than the instruction
        return Value(builder, _whole_number(numbers, dtype, lanes), dtype, lanes)
    return Value(builder, _constant(np.full(lanes, numbers, dtype).tobytes(), dtype), dtype, lanes)


def call_external(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Call an intrinsic or a C function, declaring it on first use."""
    declared = builder.module.globals.get(name)
    if declared is None:
        declared = ir.Function(builder.module, ir.FunctionType(result, [argument.type for argument in arguments]), name)
    return builder.call(declared, arguments)


@cache
def type_suffix(dtype: DType, lanes: int) -> str:
    return (f"v{lanes}" if lanes > 1 else "") + str(llvm_type(dtype).intrinsic_name)


@dataclass(slots=True, eq=False)  # never changed, but a frozen class is three times as slow to make
class Value:
    """`//` and `%` are for indices, which are never negative."""

    builder: Any
    llvm: Any
    dtype: DType
    lanes: int = 1

    def like(self, other: Any) -> Value:
        return other if isinstance(other, Value) else literal(self.builder, other, self.dtype, self.lanes)

    def _holding(self, llvm: Any, dtype: DType | None = None) -> Value:
        return Value(self.builder, llvm, dtype or self.dtype, self.lanes)

    def instruction(self, name: str, other: Value | float) -> Value:
        return self._holding(getattr(self.builder, name)(self.llvm, self.like(other).llvm))

    def _arithmetic(self, name: str, other: Value | float) -> Value:
        if self.dtype.kind != "f":
            return self.instruction(name, other)
        # `contract` lets a multiply and an add become one FMA, and allows nothing else.
        return self._holding(getattr(self.builder, f"f{name}")(self.llvm, self.like(other).llvm, flags=("contract",)))

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        operands = [self.llvm, *(self.like(other).llvm for other in others)]
        name = f"llvm.{name}.{type_suffix(self.dtype, self.lanes)}"
        return self._holding(call_external(self.builder, name, self.llvm.type, operands))

    def __add__(self, other: Value | float) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Value | float) -> Value:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.instruction({"f": "fdiv", "i": "sdiv", "u": "udiv"}[self.dtype.kind], other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __floordiv__(self, other: Value | int) -> Value:
        return self.instruction("udiv", other)

    def __mod__(self, other: Value | int) -> Value:
        return self.instruction("urem", other)

    def __neg__(self) -> Value:
        return self._holding(self.builder.fneg(self.llvm)) if self.dtype.kind == "f" else 0 - self

    def __and__(self, other: Value | int) -> Value:
        return self.instruction("and_", other)

    def __or__(self, other: Value | int) -> Value:
        return self.instruction("or_", other)

    def __xor__(self, other: Value | int) -> Value:
        return self.instruction("xor", other)

    def __invert__(self) -> Value:
        return self ^ self.like(~np.zeros((), self.dtype))

    def __lshift__(self, other: Value | int) -> Value:
        return self.instruction("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self.instruction("ashr" if self.dtype.kind == "i" else "lshr", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def _compare(self, operator: str, other: Value | float) -> Value:
        method = {"f": "fcmp_ordered", "i": "icmp_signed"}.get(self.dtype.kind, "icmp_unsigned")
        return self._holding(getattr(self.builder, method)(operator, self.llvm, self.like(other).llvm), BOOL)

    def __lt__(self, other: Value | float) -> Value:
        return self._compare("<", other)

    def __le__(self, other: Value | float) -> Value:
        return self._compare("<=", other)

    def __gt__(self, other: Value | float) -> Value:
        return self._compare(">", other)

    def __ge__(self, other: Value | float) -> Value:
        return self._compare(">=", other)

    def equals(self, other: Value | float) -> Value:
        return self._compare("==", other)

    def where(self, condition: Value, otherwise: Value | float) -> Value:
        return self._holding(self.builder.select(condition.llvm, self.llvm, self.like(otherwise).llvm))

    def at_most(self, limit: Value | int) -> Value:
        return self.where(self < limit, limit)

    def at_least(self, limit: Value | int) -> Value:
        """A NaN may be missed."""
        return self.where(self > limit, limit)

    def bits_as(self, dtype: DType) -> Value:
        lanes = self.lanes * self.dtype.itemsize // dtype.itemsize
        return Value(self.builder, self.builder.bitcast(self.llvm, llvm_type(dtype, lanes)), dtype, lanes)

    def to(self, dtype: DType) -> Value:
        """For halves, see `halves.convert`."""
        if dtype == self.dtype:
            return self
        if dtype == BOOL:
            return ~self.equals(0)
        widens, signed = dtype.itemsize > self.dtype.itemsize or self.dtype == BOOL, self.dtype.kind == "i"
        if self.dtype.kind == "f" and dtype.kind == "f":
            method = "fpext" if widens else "fptrunc"
        elif self.dtype.kind == "f":
            if dtype.itemsize < 4:  # wrap around as C does
                return self.to(INT32).to(dtype)
            method = "fptosi" if dtype.kind == "i" else "fptoui"
        elif dtype.kind == "f":
            method = "sitofp" if signed else "uitofp"
        else:
            method = ("sext" if signed else "zext") if widens else "trunc"
        return self._holding(getattr(self.builder, method)(self.llvm, llvm_type(dtype, self.lanes)), dtype)

    def shuffle(self, picks: Sequence[int], other: Value | None = None) -> Value:
        shuffled = self.builder.shuffle_vector(
            self.llvm, (other or self).llvm, literal(self.builder, picks, INT32, len(picks)).llvm
        )
        return Value(self.builder, shuffled, self.dtype, len(picks))

    def lane(self, position: int) -> Value:
        if self.lanes == 1:
            return self
        return Value(self.builder, self.builder.extract_element(self.llvm, llvm_type(INT32)(position)), self.dtype)

    def with_lane(self, position: int, scalar: Value) -> Value:
        if self.lanes == 1:
            return scalar
        return self._holding(self.builder.insert_element(self.llvm, scalar.llvm, llvm_type(INT32)(position)))

    def splat(self, lanes: int) -> Value:
        return literal(self.builder, 0, self.dtype, lanes).with_lane(0, self).shuffle([0] * lanes)


Index = Value | int
