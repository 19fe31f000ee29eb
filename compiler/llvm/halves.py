"""Conversions between float32 and the 16-bit floats. Narrowing rounds to nearest, ties to even."""

import numpy as np
from llvmlite import ir

from compiler.ir.graph import BFLOAT16, FLOAT16, FLOAT32, HALVES, DType
from compiler.llvm.values import Value, llvm_type

_WORD, _HALF_WORD = np.dtype("uint32"), np.dtype("uint16")
_DROPPED_BITS = 13  # of the mantissa, in float16
_REBIAS = 112  # between the exponents of float32 and float16
_F16C_LANES = 8  # every target with this many lanes converts float16 in hardware


def convert(value: Value, dtype: DType) -> Value:
    """Any conversion that the IR has: halves only come from and go to float32."""
    if value.dtype == dtype or (value.dtype not in HALVES and dtype not in HALVES):
        return value.to(dtype)
    if BFLOAT16 in (value.dtype, dtype):
        return _narrow_bfloat16(value) if dtype == BFLOAT16 else (_word(value) << 16).bits_as(FLOAT32)
    if value.lanes < _F16C_LANES:
        return _narrow_float16(value) if dtype == FLOAT16 else _widen_float16(value)
    builder, native = value.builder, ir.VectorType(ir.HalfType(), value.lanes)
    result = llvm_type(dtype, value.lanes)
    if dtype == FLOAT16:
        return Value(builder, builder.bitcast(builder.fptrunc(value.llvm, native), result), dtype, value.lanes)
    return Value(builder, builder.fpext(builder.bitcast(value.llvm, native), result), dtype, value.lanes)


def _word(half: Value) -> Value:
    return half.bits_as(_HALF_WORD).to(_WORD)


def _round_off(bits: Value, dropped: int) -> Value:
    return (bits + ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)) >> dropped


def _narrow_bfloat16(value: Value) -> Value:
    return _round_off(value.bits_as(_WORD), 16).where(value.equals(value), 0x7FC0).to(_HALF_WORD).bits_as(BFLOAT16)


def _widen_float16(half: Value) -> Value:
    bits = _word(half)
    size = (((bits & 0x7FFF) << _DROPPED_BITS).bits_as(FLOAT32) * 2.0**_REBIAS).bits_as(_WORD)
    size = (size | 0x7F800000).where((bits & 0x7C00).equals(0x7C00), size)
    return (size | (bits & 0x8000) << 16).bits_as(FLOAT32)


def _narrow_float16(value: Value) -> Value:
    size = value.intrinsic("fabs")
    normal = _round_off(size.bits_as(_WORD) - (_REBIAS << 23), _DROPPED_BITS).at_most(0x7C00)
    # Beside 0.5, float32 has the spacing of float16's subnormals, so the addition does the rounding.
    subnormal = (size + 0.5).bits_as(_WORD) & 0x7FF
    bits = subnormal.where(size < 2.0**-14, normal).where(value.equals(value), 0x7E00)
    return (bits | (value.bits_as(_WORD) >> 16) & 0x8000).to(_HALF_WORD).bits_as(FLOAT16)
