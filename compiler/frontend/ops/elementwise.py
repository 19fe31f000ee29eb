"""Elementwise ops, spelled in the IR's few scalar functions."""

import math
from functools import partial, reduce

from compiler.errors import UnsupportedError
from compiler.frontend.registry import CONVERTERS, converts, value_of
from compiler.frontend.tensors import element_dtype
from compiler.ir import build
from compiler.ir.build import Operand, add, call, div, mul
from compiler.ir.graph import Node, require

_DIRECT = ("Add", "Sub", "Mul", "Div", "Neg", "Abs", "Floor", "Ceil", "Sqrt", "Exp", "Log", "Tanh", "Erf")
_DIRECT_LOGIC = ("Equal", "Less", "And", "Or", "Xor", "Where")


def _direct(function: str, *operands: Node) -> Node:
    return call(function, *operands)


def _variadic(function: str, *operands: Node) -> Node:
    return reduce(partial(call, function), operands)


CONVERTERS.update({op_type: partial(_direct, op_type.lower()) for op_type in _DIRECT + _DIRECT_LOGIC})
CONVERTERS.update(
    LessOrEqual=partial(_direct, "less_equal"),
    Sum=partial(_variadic, "add"),
    Max=partial(_variadic, "max"),
    Min=partial(_variadic, "min"),
)


@converts("Identity")
def identity(x: Node) -> Node:
    return x


@converts("Dropout")
def dropout(
    x: Node, _ratio: Node | None = None, training: Node | None = None, *, ratio: float = 0, seed: int = 0
) -> Node:
    if training and value_of(training).any():
        raise UnsupportedError("training mode is not supported")
    return x


@converts("Cast")
def cast(x: Node, *, to: int, saturate: int = 1, round_mode: str = "up") -> Node:
    # The last two only concern 8-bit floats, which `element_dtype` refuses.
    return build.cast(x, element_dtype(to))


@converts("CastLike")
def cast_like(x: Node, like: Node, *, saturate: int = 1, round_mode: str = "up") -> Node:
    return build.cast(x, like.dtype)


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


@converts("Pow")
def power(base: Node, exponent: Node) -> Node:
    known = build.constant_value(exponent)
    if known is None or known.size != 1 or known.item() not in (0.5, 1, 2, 3, 4):
        raise UnsupportedError("only the constant exponents 0.5, 1, 2, 3 and 4 are supported")
    base = build.with_rank(base, max(base.rank, exponent.rank))
    return call("sqrt", base) if known.item() == 0.5 else reduce(mul, [base] * int(known.item()))


@converts("Relu")
def relu(x: Node) -> Node:
    return call("max", x, 0)


@converts("LeakyRelu")
def leaky_relu(x: Node, *, alpha: float = 0.01) -> Node:
    return call("where", call("less", x, 0), mul(x, alpha), x)


def clamp(x: Node, low: Operand | None, high: Operand | None) -> Node:
    x = x if low is None else call("max", x, low)
    return x if high is None else call("min", x, high)


@converts("Clip")
def clip(
    x: Node, low: Node | None = None, high: Node | None = None, *, min: float | None = None, max: float | None = None
) -> Node:
    return clamp(x, build.reshape(low, ()) if low else min, build.reshape(high, ()) if high else max)


@converts("Sigmoid")
def sigmoid(x: Node) -> Node:
    return div(1, add(call("exp", call("neg", x)), 1))


@converts("HardSigmoid")
def hard_sigmoid(x: Node, *, alpha: float = 0.2, beta: float = 0.5) -> Node:
    return clamp(add(mul(x, alpha), beta), 0, 1)


@converts("HardSwish")
def hard_swish(x: Node) -> Node:
    return mul(x, hard_sigmoid(x, alpha=1 / 6))


@converts("Gelu")
def gelu(x: Node, *, approximate: str = "none") -> Node:
    require(approximate in ("none", "tanh"), f"unknown approximation {approximate!r}")
    if approximate == "tanh":
        curve = call("tanh", mul(mul(x, math.sqrt(2 / math.pi)), add(mul(mul(x, x), 0.044715), 1)))
    else:
        curve = call("erf", mul(x, math.sqrt(0.5)))
    return mul(x, add(mul(curve, 0.5), 0.5))
