"""Ops that only re-index their input. They cost nothing: kernels read through their strides."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from compiler.ir.graph import Array, Op, Shape, TensorType, require
from compiler.ir.layout import Layout


class View(Op):
    @abstractmethod
    def look(self, source: Layout) -> Layout | None:
        """The layout of the result, or None where this source has to be copied first."""


@dataclass(frozen=True)
class Reshape(View):
    shape: Shape

    def infer(self, *inputs: TensorType) -> TensorType:
        (source,) = inputs
        fits = math.prod(self.shape) == source.size and min(self.shape, default=0) >= 0
        require(fits, f"cannot reshape {source} to {list(self.shape)}")
        return TensorType(self.shape, source.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].reshape(self.shape)

    def look(self, source: Layout) -> Layout | None:
        return source.reshape(self.shape)


@dataclass(frozen=True)
class Transpose(View):
    order: Shape

    @property
    def inverse(self) -> Shape:
        return tuple(self.order.index(axis) for axis in range(len(self.order)))

    def infer(self, *inputs: TensorType) -> TensorType:
        (source,) = inputs
        require(sorted(self.order) == list(range(source.rank)), f"{list(self.order)} does not permute {source}")
        return TensorType(tuple(source.shape[axis] for axis in self.order), source.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0].transpose(self.order)

    def look(self, source: Layout) -> Layout:
        return source.pick(self.order)


def as_slice(indices: range) -> slice:
    """A range that steps back through 0 stops at a negative number, which a slice would count from the end."""
    return slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step)


@dataclass(frozen=True)
class Slice(View):
    ranges: tuple[range, ...]

    def infer(self, *inputs: TensorType) -> TensorType:
        (source,) = inputs
        for indices, extent in zip(self.ranges, source.shape, strict=True):
            inside = not indices or (0 <= indices[0] < extent and 0 <= indices[-1] < extent)
            require(inside, f"{indices} is outside {source}")
        return TensorType(tuple(map(len, self.ranges)), source.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        index: Any = (*map(as_slice, self.ranges), ...)  # NumPy's types take no bound of None
        return np.asarray(inputs[0][index])

    def look(self, source: Layout) -> Layout:
        starts = tuple(indices.start for indices in self.ranges)
        return source.box(starts, tuple(map(len, self.ranges)), tuple(indices.step for indices in self.ranges))


@dataclass(frozen=True)
class Broadcast(View):
    shape: Shape

    def infer(self, *inputs: TensorType) -> TensorType:
        (source,) = inputs
        require(
            broadcast_shape(source.shape, self.shape) == self.shape, f"cannot expand {source} to {list(self.shape)}"
        )
        return TensorType(self.shape, source.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        return np.broadcast_to(inputs[0], self.shape)

    def look(self, source: Layout) -> Layout:
        return source.broadcast(self.shape)


@lru_cache(maxsize=4096)
def broadcast_shape(*shapes: Shape) -> Shape:
    """Inside the IR, shapes broadcast only at equal rank."""
    extents = [set(axis) - {1} for axis in zip(*shapes, strict=True)]
    require(
        all(len(axis) <= 1 for axis in extents), f"shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast"
    )
    return tuple(max(axis, default=1) for axis in extents)
