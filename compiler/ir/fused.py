"""Ops that only passes make: several ops that run as one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TypeVar

from compiler.ir.contractions import Conv, MatMul, Pool
from compiler.ir.graph import Array, Op, Shape, TensorType, require
from compiler.ir.ops import Assemble, Pointwise
from compiler.ir.program import Program

_Input = TypeVar("_Input")


@dataclass(frozen=True)
class Fused(Op):
    """`anchor` on the first `arity` inputs, then `epilogue` on its result and the other inputs.

    With a `prologue`, the anchor's first operand is that program on the first input and those after the second.
    """

    anchor: MatMul | Conv | Pool
    arity: int
    epilogue: Program
    prologue: Program | None = None

    def infer(self, *inputs: TensorType) -> TensorType:
        first, *rest = inputs[: self.arity]
        if self.prologue:
            require(Pointwise(self.prologue).infer(first, *rest[1:]) == first, "a prologue cannot change the type")
        anchored = self.anchor.infer(first, *rest[:1])
        result = Pointwise(self.epilogue).infer(anchored, *inputs[self.arity :])
        require(result.shape == anchored.shape, "an epilogue cannot change the shape")
        return result

    def evaluate(self, *inputs: Array) -> Array:
        first, *rest = inputs[: self.arity]
        first = self.prologue.evaluate([first, *rest[1:]]) if self.prologue else first
        return self.epilogue.evaluate([self.anchor.evaluate(first, *rest[:1]), *inputs[self.arity :]])


@dataclass(frozen=True)
class Attention(Op):
    """normalise(queries @ keys, others...) @ values, on the inputs queries, keys, values, others..."""

    normalise: Pointwise  # its reductions run along a row of scores

    def infer(self, *inputs: TensorType) -> TensorType:
        queries, keys, values, *others = inputs
        return MatMul().infer(self.normalise.infer(MatMul().infer(queries, keys), *others), values)

    def evaluate(self, *inputs: Array) -> Array:
        queries, keys, values, *others = inputs
        return MatMul().evaluate(self.normalise.evaluate(MatMul().evaluate(queries, keys), *others), values)


@dataclass(frozen=True)
class PointwiseAssemble(Op):
    """An `Assemble` whose pieces are computed as they are written, each by a program on its run of the inputs."""

    assemble: Assemble
    programs: tuple[Program, ...]
    arities: Shape

    def split(self, inputs: Sequence[_Input]) -> list[tuple[Program, Sequence[_Input]]]:
        runs = pairwise(accumulate(self.arities, initial=0))
        return [(program, inputs[start:end]) for program, (start, end) in zip(self.programs, runs, strict=True)]

    def infer(self, *inputs: TensorType) -> TensorType:
        return self.assemble.infer(*(Pointwise(program).infer(*run) for program, run in self.split(inputs)))

    def evaluate(self, *inputs: Array) -> Array:
        return self.assemble.evaluate(*(program.evaluate(run) for program, run in self.split(inputs)))


def as_pointwise_assemble(op: Assemble | PointwiseAssemble, result: TensorType) -> PointwiseAssemble:
    if isinstance(op, PointwiseAssemble):
        return op
    return PointwiseAssemble(op, (Program.identity(result.dtype),) * len(op.corners), (1,) * len(op.corners))
