"""Scalar programs: what a pointwise node computes for each element."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from compiler.ir.graph import BOOL, Array, DType, Shape

_Input = TypeVar("_Input")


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
    # Every step converts its result to its own dtype, so these two have nothing left to do.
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


@dataclass(frozen=True)
class Argument:
    dtype: DType
    index: int
    operands: tuple[int, ...] = ()


@dataclass(frozen=True)
class Literal:
    dtype: DType
    data: bytes  # as bytes, NaN equals itself and -0.0 differs from 0.0
    operands: tuple[int, ...] = ()

    @property
    def value(self) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(())


@dataclass(frozen=True)
class Call:
    dtype: DType
    function: str
    operands: tuple[int, ...]


@dataclass(frozen=True)
class Statistic:
    """Its one operand reduced by `function` over the node's axes, such as a row's sum."""

    dtype: DType
    function: str
    operands: tuple[int, ...]


Step = Argument | Literal | Call | Statistic


@dataclass(frozen=True)
class Program:
    """Steps whose operands are the positions of earlier steps. The last one is the result."""

    steps: tuple[Step, ...]

    @staticmethod
    def identity(dtype: DType) -> Program:
        return Program((Argument(dtype, 0),))

    @property
    def dtype(self) -> DType:
        return self.steps[-1].dtype

    @property
    def arity(self) -> int:
        return 1 + max((step.index for step in self.steps if isinstance(step, Argument)), default=0)

    @property
    def functions(self) -> list[str]:
        return [step.function for step in self.steps if isinstance(step, Call | Statistic)]

    @property
    def is_identity(self) -> bool:
        return len(self.steps) == 1 and isinstance(self.steps[0], Argument)

    def needed_for(self, position: int, known: Iterable[int] = ()) -> list[int]:
        """The steps to run, in order, to get one step's value from the `known` ones."""
        known, needed = set(known), {position}
        for earlier in range(position, -1, -1):
            if earlier in needed and earlier not in known:
                needed.update(self.steps[earlier].operands)
        return sorted(needed - known)

    def with_first(self, first: _Input, inputs: Sequence[_Input]) -> tuple[Program, list[_Input]]:
        """The same computation on the distinct inputs, reordered so that `first` is argument 0."""
        arguments = list(dict.fromkeys([first, *inputs]))
        steps = [
            replace(step, index=arguments.index(inputs[step.index])) if isinstance(step, Argument) else step
            for step in self.steps
        ]
        return Program(tuple(steps)), arguments

    def evaluate(self, arguments: Sequence[Array], axes: Shape = ()) -> Array:
        values: list[Array] = []
        for step in self.steps:
            operands = [values[operand] for operand in step.operands]
            with np.errstate(all="ignore"):
                match step:
                    case Argument():
                        value = arguments[step.index]
                    case Literal():
                        value = step.value
                    case Call():
                        value = FUNCTIONS[step.function].meaning(*operands)
                    case Statistic():
                        combine: Any = FUNCTIONS[step.function].meaning
                        value = combine.reduce(operands[0], axis=axes, keepdims=True)
                values.append(np.asarray(value).astype(step.dtype, copy=False))
        return values[-1]


class ProgramBuilder:
    """Joins programs into one, sharing equal steps."""

    def __init__(self) -> None:
        self._positions: dict[Step, int] = {}

    def add(self, step: Step) -> int:
        return self._positions.setdefault(step, len(self._positions))

    def inline(self, program: Program, arguments: Sequence[int]) -> int:
        """Append `program` applied to existing steps, and return the position of its result."""
        moved: list[int] = []
        for step in program.steps:
            if isinstance(step, Argument):
                moved.append(arguments[step.index])
            else:
                moved.append(self.add(replace(step, operands=tuple(moved[operand] for operand in step.operands))))
        return moved[-1]

    def finish(self, result: int) -> Program:
        return Program(tuple(self._positions)[: result + 1])
