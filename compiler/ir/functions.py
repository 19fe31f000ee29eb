"""The scalar functions that programs are made of, each with its NumPy meaning."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from compiler.ir.graph import BOOL, Array, DType


def _divide(dividend: Array, divisor: Array) -> Any:
    if dividend.dtype.kind == "f":
        return dividend / divisor
    return (dividend - np.fmod(dividend, divisor)) // divisor  # ONNX rounds towards zero


def _power(base: Array, exponent: Array) -> Any:
    return np.power(base.astype(np.float64), exponent)


def _quantize(x: Array, scale: Array, zero: Array) -> Any:
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(x / scale) + zero, limits.min, limits.max)


def _dequantize(stored: Array, zero: Array, scale: Array) -> Any:
    return (stored.astype(np.int32) - zero).astype(scale.dtype) * scale


@dataclass(frozen=True)
class Function:
    meaning: Callable[..., Any]
    kinds: str  # the NumPy dtype kinds that it takes
    result: DType | None = None  # None: the dtype of the last operand


_NUMBER, _ANY = "fiu", "fiub"
TRIGONOMETRY = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh")
FUNCTIONS = {
    "add": Function(np.add, _NUMBER),
    "sub": Function(np.subtract, _NUMBER),
    "mul": Function(np.multiply, _NUMBER),
    "div": Function(_divide, _NUMBER),
    "max": Function(np.maximum, _ANY),
    "min": Function(np.minimum, _ANY),
    "neg": Function(np.negative, "fi"),
    "abs": Function(np.abs, _NUMBER),
    "remainder": Function(np.fmod, _NUMBER),  # has the sign of the dividend
    "pow": Function(_power, "f"),
    "round": Function(np.rint, "f"),
    "floor": Function(np.floor, "f"),
    "ceil": Function(np.ceil, "f"),
    "sqrt": Function(np.sqrt, "f"),
    "exp": Function(np.exp, "f"),
    "log": Function(np.log, "f"),
    "tanh": Function(np.tanh, "f"),
    "erf": Function(np.vectorize(math.erf, otypes=[float]), "f"),
    **{name: Function(getattr(np, name), "f") for name in TRIGONOMETRY},
    "shift_left": Function(np.left_shift, "iu"),
    "shift_right": Function(np.right_shift, "iu"),
    "equal": Function(np.equal, _ANY, BOOL),
    "less": Function(np.less, _NUMBER, BOOL),
    "less_equal": Function(np.less_equal, _NUMBER, BOOL),
    "and": Function(np.bitwise_and, "iub"),
    "or": Function(np.bitwise_or, "iub"),
    "xor": Function(np.bitwise_xor, "iub"),
    "where": Function(np.where, _ANY),
    # Every instruction converts its result to its own dtype, so these two have nothing left to do.
    "cast": Function(np.asarray, _ANY + "V"),
    "narrow": Function(np.asarray, "f"),  # to a half, where the model does not ask for the rounding: see `build.widen`
    "quantize": Function(_quantize, "iu"),
    "dequantize": Function(_dequantize, "fi"),
}


def neutral_element(function: str, dtype: DType) -> Array:
    """Where a reduction by `function` starts."""
    if function in ("add", "mul"):
        return np.array(function == "mul", dtype)
    if dtype.kind in "iu":
        lowest, highest = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    else:
        lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
    return np.array(lowest if function == "max" else highest, dtype)
