"""Ops that sum over a shared axis or a sliding window."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from compiler.ir.functions import FUNCTIONS
from compiler.ir.graph import FLOAT32, HALVES, INT8, INT32, UINT8, Array, DType, Op, Shape, TensorType, require
from compiler.ir.layout import Layout
from compiler.ir.views import broadcast_shape


@cache
def sum_dtype(left: DType, right: DType) -> DType:
    """What the products of a matmul or a conv are summed in."""
    if (left, right) == (UINT8, INT8):
        return INT32
    require(right == left or (left == FLOAT32 and right in HALVES), f"cannot multiply {left} by {right}")
    return left


def _widened(left: Array, right: Array) -> list[Array]:
    return [operand.astype(sum_dtype(left.dtype, right.dtype), copy=False) for operand in (left, right)]


@dataclass(frozen=True)
class MatMul(Op):
    """[..., M, K] by [..., K, N]; the leading axes broadcast."""

    def infer(self, *inputs: TensorType) -> TensorType:
        left, right = inputs
        require(left.shape[-1] == right.shape[-2], f"cannot multiply {left} by {right}")
        batch = broadcast_shape(left.shape[:-2], right.shape[:-2])
        return TensorType((*batch, left.shape[-2], right.shape[-1]), sum_dtype(left.dtype, right.dtype))

    def evaluate(self, *inputs: Array) -> Array:
        left, right = _widened(*inputs)
        return np.asarray(left @ right)


@dataclass(frozen=True)
class Window:
    """A window that slides over the middle axes of [N, ..., C]. It never pads: padding is an `Assemble`."""

    size: Shape
    strides: Shape
    dilations: Shape

    def __str__(self) -> str:
        size, strides = ("x".join(map(str, values)) for values in (self.size, self.strides))
        return f"{size} by {strides}" + (f" dilated {list(self.dilations)}" if max(self.dilations) > 1 else "")

    @property
    def spans(self) -> Shape:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilations, strict=True))

    def positions(self, image: Shape) -> Shape:
        axes = list(zip(image[1:-1], self.spans, self.strides, strict=True))
        require(
            all(extent >= span for extent, span, _ in axes), f"the window {list(self.spans)} is larger than its input"
        )
        return (image[0], *((extent - span) // stride + 1 for extent, span, stride in axes))

    def look(self, image: Layout) -> Layout:
        """The image as [N, positions..., taps..., C]."""
        pitches = image.strides[1:-1]
        moves = (image.strides[0], *(pitch * stride for pitch, stride in zip(pitches, self.strides, strict=True)))
        taps = (pitch * dilation for pitch, dilation in zip(pitches, self.dilations, strict=True))
        shape = (*self.positions(image.shape), *self.size, image.shape[-1])
        return Layout(shape, (*moves, *taps, image.strides[-1]), image.dtype, image.offset)

    def patches(self, image: Array) -> Array:
        """The image as [N, positions..., C, taps]."""
        view = sliding_window_view(image, self.spans, axis=tuple(range(1, image.ndim - 1)))
        view = view[tuple(slice(None, None, step) for step in (1, *self.strides, 1, *self.dilations))]
        return view.reshape(*view.shape[: image.ndim], -1)


@dataclass(frozen=True)
class Conv(Op):
    """An image [N, ..., C] and weights [taps..., C / groups, filters]."""

    window: Window
    groups: int

    def infer(self, *inputs: TensorType) -> TensorType:
        image, weights = inputs
        *size, depth, filters = weights.shape
        require(tuple(size) == self.window.size, f"the weights have a kernel of {size}, not {list(self.window.size)}")
        require(
            depth * self.groups == image.shape[-1], f"expected {depth * self.groups} channels, got {image.shape[-1]}"
        )
        require(filters % self.groups == 0, f"{filters} filters do not divide into {self.groups} groups")
        return TensorType((*self.window.positions(image.shape), filters), sum_dtype(image.dtype, weights.dtype))

    def evaluate(self, *inputs: Array) -> Array:
        image, weights = _widened(*inputs)
        patches = self.window.patches(image)
        positions, taps = patches.shape[:-2], patches.shape[-1]
        patches = patches.reshape(-1, self.groups, weights.shape[-2], taps)
        weights = weights.reshape(taps, weights.shape[-2], self.groups, -1)
        return np.asarray(np.einsum("pgct,tcgf->pgf", patches, weights, optimize=True)).reshape(*positions, -1)


@dataclass(frozen=True)
class Pool(Op):
    """Each window of an image [N, ..., C], reduced by a scalar function."""

    window: Window
    function: str

    def infer(self, *inputs: TensorType) -> TensorType:
        (image,) = inputs
        return TensorType((*self.window.positions(image.shape), image.shape[-1]), image.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        combine: Any = FUNCTIONS[self.function].meaning
        return np.asarray(combine.reduce(self.window.patches(inputs[0]), axis=-1))
