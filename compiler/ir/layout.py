"""Where the elements of a tensor lie in memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from compiler.ir.graph import Array, DType, Shape, TensorType


@dataclass(frozen=True)
class Layout:
    """Element `index` is at `offset + dot(index, strides)`, counted in elements."""

    shape: Shape
    strides: Shape
    dtype: DType
    offset: int = 0

    def __post_init__(self) -> None:
        # An axis of one element never moves; giving it one stride makes equal layouts compare equal.
        if 1 in self.shape:
            object.__setattr__(self, "strides", tuple(0 if extent == 1 else stride for extent, stride in self.axes))

    @staticmethod
    @lru_cache(maxsize=4096)
    def dense(tensor: TensorType) -> Layout:
        return Layout(
            tensor.shape, tuple(math.prod(tensor.shape[axis + 1 :]) for axis in range(tensor.rank)), tensor.dtype
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        return self.strides == Layout.dense(TensorType(self.shape, self.dtype)).strides

    @property
    def has_dense_rows(self) -> bool:
        """Whether whole vectors can be loaded along the innermost axis that has several elements."""
        return next((stride for extent, stride in self.axes[::-1] if extent > 1), 1) == 1

    @property
    def axes(self) -> list[tuple[int, int]]:
        return list(zip(self.shape, self.strides, strict=True))

    def with_axes(self, axes: Sequence[tuple[int, int]]) -> Layout:
        return Layout(tuple(extent for extent, _ in axes), tuple(stride for _, stride in axes), self.dtype, self.offset)

    def pick(self, axes: Iterable[int]) -> Layout:
        """These axes, in this order. The others stay at index 0."""
        own = self.axes
        return self.with_axes([own[axis] for axis in axes])

    def broadcast(self, shape: Shape) -> Layout:
        return Layout(shape, self.strides, self.dtype, self.offset)

    def box(self, starts: Shape, shape: Shape, steps: Shape | None = None) -> Layout:
        offset = self.offset + sum(start * stride for start, stride in zip(starts, self.strides, strict=True))
        strides = tuple(stride * step for stride, step in zip(self.strides, steps or (1,) * len(shape), strict=True))
        return Layout(shape, strides, self.dtype, offset)

    def offsets(self) -> Array:
        """Of every element, in C order, counted from the first."""
        return np.asarray(np.array(self.strides, int) @ np.indices(self.shape).reshape(len(self.shape), self.size))

    def merged(self) -> Layout:
        """The same elements in the same order, on as few axes as possible."""
        return merge_axes([self])[0]

    def reshape(self, shape: Shape) -> Layout | None:
        """None where no strides can express it, and the elements have to be copied."""
        runs = self.merged().axes
        strides: list[int] = []
        left, stride = 1, 0
        for extent in reversed(shape):
            if left == 1 and extent > 1:
                left, stride = runs.pop()
            if left % extent:
                return None
            strides.append(stride)
            left, stride = left // extent, stride * extent
        return replace(self, shape=shape, strides=tuple(reversed(strides)))


def merge_axes(layouts: Sequence[Layout]) -> list[Layout]:
    """Drop unit axes, and join neighbours that every one of these same-shaped layouts walks evenly."""
    merged: list[list[tuple[int, int]]] = [[] for _ in layouts]
    for axis, extent in enumerate(layouts[0].shape):
        if extent == 1:
            continue
        pairs = [(axes, layout.strides[axis]) for axes, layout in zip(merged, layouts, strict=True)]
        joins = all(axes and axes[-1][1] == stride * extent for axes, stride in pairs)
        for axes, stride in pairs:
            axes.append((axes.pop()[0] * extent if joins else extent, stride))
    return [layout.with_axes(axes) for layout, axes in zip(layouts, merged, strict=True)]


def without_repeats(array: Array) -> Array:
    """The array before it was broadcast."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]
