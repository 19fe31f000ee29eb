"""Along which axes a node can be computed a part at a time."""

import math
from collections.abc import Sequence
from dataclasses import replace

from compiler.ir import build
from compiler.ir.contractions import Conv, MatMul, Pool
from compiler.ir.fused import Attention, Fused, PointwiseAssemble
from compiler.ir.graph import Node, Op, Shape
from compiler.ir.ops import Assemble, Gather, Pointwise
from compiler.ir.views import Broadcast, Reshape, Slice, Transpose

SourceAxes = list[int | None]


def source_axes(node: Node, axis: int) -> SourceAxes | None:
    """For each input, the axis whose part gives that part of the result, or None if the input is needed whole.

    None if the node cannot be computed in parts. A reshape may merge the axis with later ones, or split it: then only
    equal shares correspond.
    """
    return _source_axes(node.op, [source.shape for source in node.inputs], node.shape, axis)


def _source_axes(op: Op, inputs: Sequence[Shape], result: Shape, axis: int) -> SourceAxes | None:
    aligned: SourceAxes = [axis if len(shape) > axis and shape[axis] > 1 else None for shape in inputs]
    last = len(result) - 1
    match op:
        case Fused():
            anchored = _source_axes(op.anchor, inputs[:2][: op.arity], result, axis)
            return None if anchored is None else anchored + aligned[len(anchored) :]
        case Pointwise(axes=axes) if axis not in axes:
            return aligned
        case Broadcast():
            return aligned
        case Assemble(corners=corners) | PointwiseAssemble(assemble=Assemble(corners=corners)):
            return None if any(corner[axis] for corner in corners) else aligned
        case Slice(ranges=ranges) if ranges[axis] == range(inputs[0][axis]):
            return [axis]
        case Transpose(order=order):
            return [order[axis]]
        case Reshape():
            starts = (at for at, extent in enumerate(inputs[0]) if extent > 1)
            found = next((at for at in starts if math.prod(inputs[0][:at]) == math.prod(result[:axis])), None)
            return None if found is None else [found]
        case Conv() | Pool() if axis == 0:
            return [0, None][: len(inputs)]
        case MatMul() | Attention() if axis < last - 1:
            return aligned
        case MatMul() if axis == last - 1:
            return [axis, None]
        case Attention() if axis == last - 1:
            return [axis, None, None, *aligned[3:]]
        case Gather(axis=at) if at <= axis < at + len(inputs[1]):
            return [None, axis - at]
        case Gather(axis=at) if axis < at:
            return [axis, None]
    return None


def with_extent(op: Op, axis: int, extent: int) -> Op:
    """The op that gives a part of this extent, from the parts of its inputs."""
    match op:
        case Reshape() | Broadcast() | Assemble():
            return replace(op, shape=build.replaced(op.shape, axis, extent))
        case PointwiseAssemble():
            return replace(op, assemble=replace(op.assemble, shape=build.replaced(op.assemble.shape, axis, extent)))
        case Slice():
            return Slice((*op.ranges[:axis], range(extent), *op.ranges[axis + 1 :]))
    return op
