"""Elementwise ops, spelled in the IR's few scalar functions."""

import math
from functools import partial, reduce

import numpy as np

from compiler.errors import UnsupportedError
from compiler.frontend.registry import CONVERTERS, converts, scalar_of, value_of
from compiler.frontend.tensors import element_dtype
from compiler.ir import build
from compiler.ir.build import add, call, div, mul
from compiler.ir.functions import TRIGONOMETRY
from compiler.ir.graph import FLOAT64, DType, Node

_DIRECT = ("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Floor", "Ceil", "Sqrt", "Exp", "Tanh", "Erf", "Round")
_DIRECT_LOGIC = ("Equal", "Less", "And", "Or", "Xor", "Where")
_DIRECT_TRIGONOMETRY = tuple(name.capitalize() for name in TRIGONOMETRY)


def _direct(function: str, *operands: Node) -> Node:
    return call(function, *operands)


def _variadic(function: str, *operands: Node) -> Node:
    return reduce(partial(call, function), operands)


CONVERTERS.update(
    {op_type: partial(_direct, op_type.lower()) for op_type in _DIRECT + _DIRECT_LOGIC + _DIRECT_TRIGONOMETRY}
)
CONVERTERS.update(
    LessOrEqual=partial(_direct, "less_equal"),
    BitwiseAnd=partial(_direct, "and"),
    BitwiseOr=partial(_direct, "or"),
    BitwiseXor=partial(_direct, "xor"),
    Sum=partial(_variadic, "add"),
    Max=partial(_variadic, "max"),
    Min=partial(_variadic, "min"),
)


@converts("Identity")
def identity(x: Node) -> Node:
    return x


@converts("Dropout")
def dropout(
    x: Node, rate: Node | None = None, training: Node | None = None, *, ratio: float = 0, seed: int = 0
) -> list[Node]:
    if training and value_of(training).any() and (rate is None or value_of(rate).any()):
        raise UnsupportedError("training mode is not supported")
    return [x, build.filled(x.shape, True, np.dtype(bool))]


def _cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else build.cast(build.widen(x), dtype)


@converts("Cast", takes_halves=True)
def cast(x: Node, *, to: int, saturate: int = 1, round_mode: str = "up") -> Node:
    # The last two only concern 8-bit floats, which `element_dtype` refuses.
    return _cast(x, element_dtype(to))


@converts("CastLike", takes_halves=True)
def cast_like(x: Node, like: Node, *, saturate: int = 1, round_mode: str = "up") -> Node:
    return _cast(x, like.dtype)


@converts("Greater")
def greater(left: Node, right: Node) -> Node:
    return call("less", right, left)


@converts("GreaterOrEqual")
def greater_or_equal(left: Node, right: Node) -> Node:
    return call("less_equal", right, left)


@converts("Not")
def not_(x: Node) -> Node:
    return call("xor", x, True)


@converts("IsNaN")
def is_nan(x: Node) -> Node:
    return not_(call("equal", x, x))


@converts("Reciprocal")
def reciprocal(x: Node) -> Node:
    return div(1, x)


@converts("Mean")
def mean_of(*operands: Node) -> Node:
    return div(_variadic("add", *operands), len(operands))


@converts("BitwiseNot")
def bitwise_not(x: Node) -> Node:
    return call("xor", x, build.constant(~np.zeros((), x.dtype)))


@converts("BitShift")
def bit_shift(x: Node, bits: Node, *, direction: str) -> Node:
    return call({"LEFT": "shift_left", "RIGHT": "shift_right"}[direction], x, bits)


@converts("Sign")
def sign(x: Node) -> Node:
    positive = call("where", call("less", 0, x), 1, x)
    return positive if x.dtype.kind == "u" else call("where", call("less", x, 0), -1, positive)


@converts("IsInf")
def is_inf(x: Node, *, detect_negative: int = 1, detect_positive: int = 1) -> Node:
    ends = (-math.inf if detect_negative else math.nan), (math.inf if detect_positive else math.nan)
    return call("or", *(call("equal", x, end) for end in ends))


@converts("Mod")
def mod(dividend: Node, divisor: Node, *, fmod: int = 0) -> Node:
    remainder = call("remainder", dividend, divisor)
    if fmod:
        return remainder
    signs_differ = call("xor", call("less", remainder, 0), call("less", divisor, 0))
    return call(
        "where", call("and", signs_differ, not_(call("equal", remainder, 0))), add(remainder, divisor), remainder
    )


_LARGEST_MULTIPLIED_POWER = 8


@converts("Pow")
def power(base: Node, exponent: Node) -> Node:
    base = build.with_rank(base, max(base.rank, exponent.rank))
    known = scalar_of(exponent) if exponent.is_known and exponent.type.size == 1 else None
    if known in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        return reduce(mul, [base] * int(known or 1))
    if base.dtype.kind != "f":
        return build.cast(power(build.cast(base, FLOAT64), exponent), base.dtype)
    if known == 0.5:  # unlike a square root, it is positive at -0 and at minus infinity
        return call("where", call("equal", base, -math.inf), math.inf, call("abs", call("sqrt", base)))
    if known in (-0.5, -1, -2):
        return reciprocal(power(base, call("neg", exponent)))
    return call("pow", base, build.cast(exponent, base.dtype))
