"""Ops that hold or compute data, each with its shape rule and its NumPy meaning."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from compiler.ir.functions import FUNCTIONS
from compiler.ir.graph import Array, Op, Shape, ShapeError, TensorType, require
from compiler.ir.program import Argument, Program, Reduction
from compiler.ir.views import broadcast_shape


@dataclass(frozen=True)
class Input(Op):
    is_input = True
    name: str
    type: TensorType

    def infer(self, *inputs: TensorType) -> TensorType:
        return self.type

    def evaluate(self, *inputs: Array) -> Array:
        raise LookupError(f"input {self.name!r} has no value")


@dataclass(frozen=True, eq=False)
class Constant(Op):
    array: Array

    def infer(self, *inputs: TensorType) -> TensorType:
        return TensorType(self.array.shape, self.array.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        return self.array


@dataclass(frozen=True)
class Pointwise(Op):
    """A scalar program over broadcast inputs. Its reductions reduce over `axes`, which stay as unit axes."""

    program: Program
    axes: Shape = ()

    def infer(self, *inputs: TensorType) -> TensorType:
        shapes: list[Shape] = []
        for instruction in self.program.instructions:
            shape = broadcast_shape((1,) * inputs[0].rank, *(shapes[operand] for operand in instruction.operands))
            if isinstance(instruction, Argument):
                if instruction.dtype != inputs[instruction.index].dtype:
                    raise ShapeError(f"expected {instruction.dtype}, got {inputs[instruction.index]}")
                shape = inputs[instruction.index].shape
            elif isinstance(instruction, Reduction):
                shape = tuple(1 if axis in self.axes else extent for axis, extent in enumerate(shape))
            shapes.append(shape)
        return TensorType(shapes[-1], self.program.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        return self.program.evaluate(inputs, self.axes)


@dataclass(frozen=True)
class Assemble(Op):
    """Inputs laid side by side so that they fill `shape`, each from its corner: a concat, a pad or a plain copy."""

    shape: Shape
    corners: tuple[Shape, ...]

    def infer(self, *inputs: TensorType) -> TensorType:
        require(len({piece.dtype for piece in inputs}) == 1, "the inputs differ in dtype")
        require(sum(piece.size for piece in inputs) == math.prod(self.shape), "the inputs do not fill the result")
        for piece, corner in zip(inputs, self.corners, strict=True):
            axes = zip(corner, piece.shape, self.shape, strict=True)
            require(all(0 <= start <= whole - extent for start, extent, whole in axes), f"{piece} does not fit")
        return TensorType(self.shape, inputs[0].dtype)

    def evaluate(self, *inputs: Array) -> Array:
        result = np.empty(self.shape, inputs[0].dtype)
        for piece, corner in zip(inputs, self.corners, strict=True):
            box = tuple(slice(start, start + extent) for start, extent in zip(corner, piece.shape, strict=True))
            result[box] = piece
        return result


@dataclass(frozen=True)
class Gather(Op):
    """The entries of a table along `axis` at some indices, which count from the end when negative."""

    axis: int

    def infer(self, *inputs: TensorType) -> TensorType:
        table, indices = inputs
        require(indices.dtype.kind == "i", f"indices must be signed integers, not {indices.dtype}")
        require(table.shape[self.axis] > 0 or indices.size == 0, "an index is out of range")
        return TensorType((*table.shape[: self.axis], *indices.shape, *table.shape[self.axis + 1 :]), table.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        table, indices = inputs
        _require_in_range(indices, table.shape[self.axis])
        return np.asarray(np.take(table, indices, self.axis))


@dataclass(frozen=True)
class Scatter(Op):
    """A table [entries, width] in which updates [count, width] replace, or by `function` join, the indexed entries."""

    function: str | None

    def infer(self, *inputs: TensorType) -> TensorType:
        table, indices, updates = inputs
        require(updates == TensorType((*indices.shape, table.shape[1]), table.dtype), f"{updates} does not fit {table}")
        return table

    def evaluate(self, *inputs: Array) -> Array:
        result, indices, updates = inputs[0].copy(), inputs[1], inputs[2]
        _require_in_range(indices, len(result))
        if self.function is None:
            result[indices] = updates
        else:
            combine: Any = FUNCTIONS[self.function].meaning
            combine.at(result, indices, updates)
        return result


def _require_in_range(indices: Array, extent: int) -> None:
    require(bool(np.all((indices >= -extent) & (indices < extent))), "an index is out of range")
