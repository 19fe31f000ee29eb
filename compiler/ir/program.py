"""Scalar programs: what a pointwise node computes for each element."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from compiler.ir.functions import FUNCTIONS, TRIGONOMETRY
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
class Reduction:
    """Its one operand reduced by `function` over the node's axes, such as a row's sum. It may be wider."""

    dtype: DType
    function: str
    operands: tuple[int, ...]


Instruction = Argument | Literal | Call | Reduction


@dataclass(frozen=True)
class Program:
    """Instructions whose operands are the positions of earlier instructions. The last one is the result."""

    instructions: tuple[Instruction, ...]

    @staticmethod
    def identity(dtype: DType) -> Program:
        return Program((Argument(dtype, 0),))

    @property
    def dtype(self) -> DType:
        return self.instructions[-1].dtype

    @property
    def arity(self) -> int:
        return 1 + max(
            (instruction.index for instruction in self.instructions if isinstance(instruction, Argument)), default=0
        )

    @property
    def functions(self) -> list[str]:
        return [instruction.function for instruction in self.instructions if isinstance(instruction, Call | Reduction)]

    @property
    def is_identity(self) -> bool:
        return len(self.instructions) == 1 and isinstance(self.instructions[0], Argument)

    @property
    def is_light(self) -> bool:
        """Whether it takes about 8 machine instructions at most. A heavier one is looped over, and not unrolled."""
        heavy = ("exp", "log", "tanh", "erf", "pow", *TRIGONOMETRY)
        return sum(20 if name in heavy else 4 if "quantize" in name else 1 for name in self.functions) <= 8

    def needed_for(self, position: int, known: Iterable[int] = ()) -> list[int]:
        """The instructions to run, in order, to get one instruction's value from the `known` ones."""
        known, needed = set(known), {position}
        for earlier in range(position, -1, -1):
            if earlier in needed and earlier not in known:
                needed.update(self.instructions[earlier].operands)
        return sorted(needed - known)

    def with_first(self, first: _Input, inputs: Sequence[_Input]) -> tuple[Program, list[_Input]]:
        """The same computation on the distinct inputs, reordered so that `first` is argument 0."""
        arguments = list(dict.fromkeys([first, *inputs]))
        instructions = [
            replace(instruction, index=arguments.index(inputs[instruction.index]))
            if isinstance(instruction, Argument)
            else instruction
            for instruction in self.instructions
        ]
        return Program(tuple(instructions)), arguments

    def evaluate(self, arguments: Sequence[Array], axes: Shape = ()) -> Array:
        values: list[Array] = []
        for instruction in self.instructions:
            operands = [values[operand] for operand in instruction.operands]
            with np.errstate(all="ignore"):
                match instruction:
                    case Argument():
                        value = arguments[instruction.index]
                    case Literal():
                        value = instruction.value
                    case Call():
                        value = FUNCTIONS[instruction.function].meaning(*operands)
                    case Reduction():
                        combine: Any = FUNCTIONS[instruction.function].meaning
                        value = combine.reduce(operands[0], axis=axes, dtype=instruction.dtype, keepdims=True)
                values.append(np.asarray(value).astype(instruction.dtype, copy=False))
        return values[-1]


class ProgramBuilder:
    """Joins programs into one, sharing equal instructions."""

    def __init__(self) -> None:
        self._positions: dict[Instruction, int] = {}

    def add(self, instruction: Instruction) -> int:
        return self._positions.setdefault(instruction, len(self._positions))

    def inline(self, program: Program, arguments: Sequence[int]) -> int:
        """Append `program` applied to existing instructions, and return the position of its result."""
        moved: list[int] = []
        for instruction in program.instructions:
            if isinstance(instruction, Argument):
                moved.append(arguments[instruction.index])
            else:
                moved.append(
                    self.add(replace(instruction, operands=tuple(moved[operand] for operand in instruction.operands)))
                )
        return moved[-1]

    def finish(self, result: int) -> Program:
        return Program(tuple(self._positions)[: result + 1])
