"""Activation functions."""

import math

from compiler.frontend.registry import converts
from compiler.ir import build
from compiler.ir.build import Operand, add, call, div, mul, sub
from compiler.ir.graph import Node, require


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


@converts("Log1p")
def log1p(x: Node) -> Node:
    """The logarithm of the rounded sum, corrected for what the addition rounded away."""
    rounded = add(x, 1)
    correction = div(sub(x, sub(rounded, 1)), rounded)
    return add(call("log", rounded), call("where", call("equal", correction, correction), correction, 0))


@converts("Expm1")
def expm1(x: Node) -> Node:
    half = call("tanh", mul(x, 0.5))
    return call("where", call("less", x, 1), div(mul(half, 2), sub(1, half)), sub(call("exp", x), 1))


@converts("Softplus")
def softplus(x: Node) -> Node:
    return add(relu(x), log1p(call("exp", call("neg", call("abs", x)))))


@converts("Elu")
def elu(x: Node, *, alpha: float = 1.0) -> Node:
    return call("where", call("less", x, 0), mul(expm1(x), alpha), x)
