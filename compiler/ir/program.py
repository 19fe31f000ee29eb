"""Scalar programs: what a pointwise node computes for each element."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from compiler.ir.functions import FUNCTIONS
from compiler.ir.graph import Array, DType, Shape

_Input = TypeVar("_Input")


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
    """Its one operand reduced by `function` over the node's axes, such as a row's sum. It may be wider."""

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
                        value = combine.reduce(operands[0], axis=axes, dtype=step.dtype, keepdims=True)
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
