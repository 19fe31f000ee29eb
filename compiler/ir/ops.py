"""Ops that hold or compute data, each with its shape rule and its NumPy meaning."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from compiler.ir.graph import Array, Op, Shape, TensorType, require
from compiler.ir.layout import Layout
from compiler.ir.program import FUNCTIONS, Argument, Program, Statistic
from compiler.ir.views import broadcast_shape


@dataclass(frozen=True)
class Input(Op):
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
    """A scalar program over broadcast inputs. Its statistics reduce over `axes`, which stay as unit axes."""

    program: Program
    axes: Shape = ()

    def infer(self, *inputs: TensorType) -> TensorType:
        shapes: list[Shape] = []
        for step in self.program.steps:
            shape = broadcast_shape((1,) * inputs[0].rank, *(shapes[operand] for operand in step.operands))
            if isinstance(step, Argument):
                require(step.dtype == inputs[step.index].dtype, f"expected {step.dtype}, got {inputs[step.index]}")
                shape = inputs[step.index].shape
            elif isinstance(step, Statistic):
                shape = tuple(1 if axis in self.axes else extent for axis, extent in enumerate(shape))
            shapes.append(shape)
        return TensorType(shapes[-1], self.program.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        return self.program.evaluate(inputs, self.axes)


@dataclass(frozen=True)
class MatMul(Op):
    """[..., M, K] by [..., K, N]; the leading axes broadcast."""

    def infer(self, *inputs: TensorType) -> TensorType:
        left, right = inputs
        require(left.dtype == right.dtype and left.shape[-1] == right.shape[-2], f"cannot multiply {left} by {right}")
        batch = broadcast_shape(left.shape[:-2], right.shape[:-2])
        return TensorType((*batch, left.shape[-2], right.shape[-1]), left.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        return np.asarray(inputs[0] @ inputs[1])


@dataclass(frozen=True)
class Window:
    """A window that slides over the middle axes of [N, ..., C]. It never pads: padding is an `Assemble`."""

    size: Shape
    strides: Shape
    dilations: Shape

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
        require(image.dtype == weights.dtype, f"the input is {image.dtype} and the weights are {weights.dtype}")
        require(tuple(size) == self.window.size, f"the weights have a kernel of {size}, not {list(self.window.size)}")
        require(
            depth * self.groups == image.shape[-1], f"expected {depth * self.groups} channels, got {image.shape[-1]}"
        )
        require(filters % self.groups == 0, f"{filters} filters do not divide into {self.groups} groups")
        return TensorType((*self.window.positions(image.shape), filters), image.dtype)

    def evaluate(self, *inputs: Array) -> Array:
        image, weights = inputs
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


@dataclass(frozen=True)
class Fused(Op):
    """`anchor` on the first `arity` inputs, then `epilogue` on its result and the other inputs."""

    anchor: MatMul | Conv | Pool
    arity: int
    epilogue: Program

    def infer(self, *inputs: TensorType) -> TensorType:
        anchored = self.anchor.infer(*inputs[: self.arity])
        result = Pointwise(self.epilogue).infer(anchored, *inputs[self.arity :])
        require(result.shape == anchored.shape, "an epilogue cannot change the shape")
        return result

    def evaluate(self, *inputs: Array) -> Array:
        return self.epilogue.evaluate([self.anchor.evaluate(*inputs[: self.arity]), *inputs[self.arity :]])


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
            result[tuple(slice(start, start + extent) for start, extent in zip(corner, piece.shape, strict=True))] = (
                piece
            )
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
        extent = table.shape[self.axis]
        require(bool(np.all((indices >= -extent) & (indices < extent))), "an index is out of range")
        return np.asarray(np.take(table, indices, self.axis))
