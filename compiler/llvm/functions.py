"""The IR's scalar functions as vector code."""

import operator
from collections.abc import Callable, Iterable, MutableMapping, Sequence
from functools import partial

import numpy as np
from llvmlite import ir

from compiler.ir.functions import TRIGONOMETRY
from compiler.ir.graph import FLOAT32, INT32
from compiler.ir.program import Argument, Call, Literal, Program
from compiler.llvm import vector_math
from compiler.llvm.emitter import Emitter
from compiler.llvm.halves import convert
from compiler.llvm.values import Value, call_external, llvm_type


def _extreme(beats: Callable[[Value, Value], Value], first: Value, second: Value) -> Value:
    """NaN wins, as in NumPy. Against a literal this is a single instruction."""
    if isinstance(second.llvm, ir.Constant):
        first, second = second, first
    result = first.where(beats(first, second), second)
    return result.where(first.equals(first), first) if first.dtype.kind == "f" else result


def _multiply(first: Value, second: Value) -> Value:
    """Rounded by itself. Fused with a later sum, a * b - a * b would not be 0, and its square root could be NaN."""
    return first.instruction("fmul" if first.dtype.kind == "f" else "mul", second)


def _divide(dividend: Value, divisor: Value) -> Value:
    if dividend.dtype.kind == "f":
        return dividend / divisor
    # The CPU traps on x / 0 and on the lowest integer / -1. Multiplying gives 0 and -x for these.
    traps = divisor.equals(0) | divisor.equals(-1) if dividend.dtype.kind == "i" else divisor.equals(0)
    return (dividend * divisor).where(traps, dividend / divisor.where(~traps, 1))


def _remainder(dividend: Value, divisor: Value) -> Value:
    if dividend.dtype.kind == "f":
        return _from_c_library("fmod", dividend, divisor)
    return (dividend - _divide(dividend, divisor) * divisor).where(~divisor.equals(0), 0)


def _shift_left(value: Value, bits: Value) -> Value:
    return (value << bits).where((bits >= 0) & (bits < 8 * value.dtype.itemsize), 0)


def _shift_right(value: Value, bits: Value) -> Value:
    last = 8 * value.dtype.itemsize - 1
    return (value >> bits).where((bits >= 0) & (bits <= last), value >> last >> 1)


def _intrinsic(name: str, x: Value) -> Value:
    return x.intrinsic(name)


def _from_c_library(name: str, *operands: Value) -> Value:
    """Lane by lane, for the functions that models rarely apply to large tensors."""
    result = operands[0]
    symbol, scalar = name + "f" * (result.dtype == FLOAT32), llvm_type(result.dtype)
    for lane in range(result.lanes):
        called = call_external(result.builder, symbol, scalar, [operand.lane(lane).llvm for operand in operands])
        result = result.with_lane(lane, Value(result.builder, called, result.dtype))
    return result


def _transcendental(name: str, x: Value) -> Value:
    generated: Value = getattr(vector_math, name)(x) if x.dtype == FLOAT32 else _from_c_library(name, x)
    return generated


def _sine(name: str, x: Value) -> Value:
    if x.dtype != FLOAT32:
        return _from_c_library(name, x)
    builder = x.builder
    result, usual_block = vector_math.sine(x, quarter_turns=name == "cos"), builder.block
    is_huge = builder.bitcast((x.intrinsic("fabs") > vector_math.LARGEST_ANGLE).llvm, ir.IntType(x.lanes))
    with builder.if_then(builder.icmp_unsigned("!=", is_huge, is_huge.type(0)), likely=False):
        # Only the huge lanes, so that a result does not depend on its neighbours.
        exact = _from_c_library(name, x).where(x.intrinsic("fabs") > vector_math.LARGEST_ANGLE, result)
        rare_block = builder.block
    merged = builder.phi(x.llvm.type)
    merged.add_incoming(result.llvm, usual_block)
    merged.add_incoming(exact.llvm, rare_block)
    return Value(builder, merged, x.dtype, x.lanes)


def _quantize(x: Value, scale: Value, zero: Value) -> Value:
    instructions = x / scale  # a product with the reciprocal would move ties, and can overflow
    low, high = (limit - zero.to(FLOAT32) for limit in (np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max))
    clamped = instructions.where(instructions > low, low).at_most(high)
    return (clamped + vector_math.ROUNDER).bits_as(INT32) + zero.to(INT32)  # the low bits are the result


EMITTERS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": _multiply,
    "div": _divide,
    "max": partial(_extreme, operator.gt),
    "min": partial(_extreme, operator.lt),
    "neg": operator.neg,
    "abs": lambda x: x.intrinsic("fabs") if x.dtype.kind == "f" else x.where(x >= 0, -x),
    "floor": partial(_intrinsic, "floor"),
    "ceil": partial(_intrinsic, "ceil"),
    "sqrt": partial(_intrinsic, "sqrt"),
    "round": partial(_intrinsic, "rint"),
    "remainder": _remainder,
    **{name: partial(_from_c_library, name) for name in ("pow", *TRIGONOMETRY)},
    **{name: partial(_transcendental, name) for name in ("exp", "log", "tanh")},
    "erf": lambda x, lanes: vector_math.erf(x, lanes) if x.dtype == FLOAT32 else _from_c_library("erf", x),
    **{name: partial(_sine, name) for name in ("sin", "cos")},
    "shift_left": _shift_left,
    "shift_right": _shift_right,
    "equal": Value.equals,
    "less": operator.lt,
    "less_equal": operator.le,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "where": lambda condition, chosen, otherwise: chosen.where(condition, otherwise),
    "cast": lambda x: x,
    "narrow": lambda x: x,
    "quantize": _quantize,
    "dequantize": lambda stored, zero, scale: _multiply((stored.to(INT32) - zero.to(INT32)).to(scale.dtype), scale),
}


def emit_instructions(
    code: Emitter,
    program: Program,
    positions: Iterable[int],
    values: MutableMapping[int, Value],
    load: Callable[[int], Value],
) -> None:
    """Adds these instructions to `values`. Reductions need a loop, so the caller supplies them."""
    for position in positions:
        match instruction := program.instructions[position]:
            case Argument():
                values[position] = load(instruction.index)
            case Literal():
                values[position] = code.vector(instruction.value, instruction.dtype)
            case Call():
                target = [code.target.lanes] * (instruction.function == "erf")  # its tables are held in registers
                result = EMITTERS[instruction.function](*(values[operand] for operand in instruction.operands), *target)
                values[position] = convert(result, instruction.dtype)


def emit_program(code: Emitter, program: Program, arguments: Sequence[Value]) -> Value:
    values: dict[int, Value] = {}
    emit_instructions(code, program, range(len(program.instructions)), values, arguments.__getitem__)
    return values[len(program.instructions) - 1]
