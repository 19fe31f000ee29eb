"""Functions that make nodes, with NumPy's broadcasting and without no-ops."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from compiler.errors import UnsupportedError
from compiler.ir.evaluate import evaluate
from compiler.ir.functions import FUNCTIONS, neutral_element
from compiler.ir.graph import BOOL, FLOAT32, HALVES, Array, DType, Node, Op, Shape, ShapeError, require
from compiler.ir.layout import Layout
from compiler.ir.ops import Assemble, Constant, Pointwise
from compiler.ir.program import Argument, Call, Program, Reduction
from compiler.ir.views import Broadcast, Reshape, Slice, Transpose
from compiler.limits import require_memory

Operand = Node | float


def apply(op: Op, *inputs: Node) -> Node:
    result = op.infer(*(source.type for source in inputs))
    require_memory(result.nbytes, result)
    if inputs and result.size == 0:  # so that no kernel meets an empty loop
        return constant(np.empty(result.shape, result.dtype))
    return Node(op, inputs, result)


def constant(value: ArrayLike, dtype: DType | None = None) -> Node:
    return apply(Constant(np.asarray(value, dtype)))


def filled(shape: Shape, value: ArrayLike, dtype: DType) -> Node:
    return constant(np.broadcast_to(np.asarray(value, dtype), shape))


def constant_value(node: Node) -> Array | None:
    return node.op.array if isinstance(node.op, Constant) else None


def reshape(source: Node, shape: Iterable[int]) -> Node:
    shape = tuple(shape)
    return source if shape == source.shape else apply(Reshape(shape), source)


def with_rank(source: Node, rank: int) -> Node:
    return reshape(source, (1,) * (rank - source.rank) + source.shape)


def merge_axes(source: Node, axes: range) -> Node:
    return reshape(
        source,
        (*source.shape[: axes.start], math.prod(source.shape[axes.start : axes.stop]), *source.shape[axes.stop :]),
    )


def transpose(source: Node, order: Iterable[int]) -> Node:
    order = tuple(order)
    return source if order == tuple(range(source.rank)) else apply(Transpose(order), source)


def broadcast(source: Node, shape: Shape) -> Node:
    source = with_rank(source, len(shape))
    return source if shape == source.shape else apply(Broadcast(shape), source)


def take(source: Node, axis: int, indices: range) -> Node:
    if indices == range(source.shape[axis]):
        return source
    return apply(
        Slice(tuple(indices if at == axis else range(extent) for at, extent in enumerate(source.shape))), source
    )


def copy(source: Node) -> Node:
    return apply(Assemble(source.shape, ((0,) * source.rank,)), source)


def _assemble(shape: Shape, pieces: Sequence[tuple[Node, Shape]]) -> Node:
    kept = [(piece, corner) for piece, corner in pieces if piece.type.size] or pieces[:1]
    if len(kept) == 1:
        return reshape(kept[0][0], shape)
    return apply(Assemble(shape, tuple(corner for _, corner in kept)), *(piece for piece, _ in kept))


def replaced(values: Sequence[int], axis: int, value: int) -> Shape:
    return (*values[:axis], value, *values[axis + 1 :])


def concat(pieces: Sequence[Node], axis: int) -> Node:
    agree = len({(piece.rank, replaced(piece.shape, axis, 0)) for piece in pieces}) == 1
    require(agree, f"cannot join {' and '.join(str(piece.type) for piece in pieces)} along axis {axis}")
    *starts, total = accumulate((piece.shape[axis] for piece in pieces), initial=0)
    corners = [replaced((0,) * pieces[0].rank, axis, start) for start in starts]
    return _assemble(replaced(pieces[0].shape, axis, total), list(zip(pieces, corners, strict=True)))


def pad(source: Node, before: Sequence[int], after: Sequence[int], value: Node | ArrayLike) -> Node:
    fill = reshape(value, ()) if isinstance(value, Node) else constant(value, source.dtype)
    shape = tuple(map(sum, zip(before, source.shape, after, strict=True)))
    pieces = [(source, tuple(before))]
    for axis in range(source.rank):
        # A slab covers the whole of the later axes, and only the source's part of the earlier ones.
        for start, extent in (0, before[axis]), (shape[axis] - after[axis], after[axis]):
            if extent:
                slab = folded(broadcast(fill, (*source.shape[:axis], extent, *shape[axis + 1 :])))
                pieces.append((slab, (*before[:axis], start) + (0,) * (source.rank - axis - 1)))
    return _assemble(shape, pieces)


def checked_function(function: str, dtype: DType) -> str:
    if dtype.kind not in FUNCTIONS[function].kinds:
        raise UnsupportedError(f"{function} is not supported on {dtype}")
    return function


def pointwise(function: str, operands: Sequence[Node], dtype: DType) -> Node:
    result = Call(dtype, function, tuple(range(len(operands))))
    program = Program((*(Argument(node.dtype, index) for index, node in enumerate(operands)), result))
    rank = max(node.rank for node in operands)
    return apply(Pointwise(program), *(with_rank(node, rank) for node in operands))


def is_call(node: Node, function: str) -> bool:
    """Whether the node is one scalar function of its inputs, as nodes are until they are fused."""
    return isinstance(node.op, Pointwise) and not node.op.axes and node.op.program.functions == [function]


def call(function: str, *operands: Operand) -> Node:
    """A scalar function on broadcast operands. Python numbers take the dtype of the last node."""
    like = [operand for operand in operands if isinstance(operand, Node)][-1].dtype
    checked_function(function, like)
    nodes = [operand if isinstance(operand, Node) else constant(operand, like) for operand in operands]
    expected = [BOOL, like, like] if function == "where" else [like] * len(nodes)
    found = [node.dtype for node in nodes]
    if found != expected:
        raise ShapeError(f"cannot apply {function} to {' and '.join(map(str, found))}")
    return pointwise(function, nodes, FUNCTIONS[function].result or like)


add, sub, mul, div = (partial(call, function) for function in ("add", "sub", "mul", "div"))


def cast(source: Node, dtype: DType) -> Node:
    if dtype == source.dtype:
        return source
    if FLOAT32 not in (source.dtype, dtype) and (source.dtype in HALVES or dtype in HALVES):
        source = cast(source, FLOAT32)
    return pointwise("cast", [source], dtype)


def narrow(source: Node, half: DType) -> Node:
    return pointwise("narrow", [source], half)


def widen(source: Node) -> Node:
    """A half as float32. One that was computed in float32 is taken from there, so it is never rounded or stored."""
    if source.dtype not in HALVES:
        return source
    return source.inputs[0] if is_call(source, "narrow") else cast(source, FLOAT32)


def reshape_operand(operand: Node, domain: Shape, shape: Shape) -> Node | None:
    """What broadcasts to `shape` as `operand` does to `domain`, if a reshape can give it."""
    spread = Layout.dense(operand.type).broadcast(domain).reshape(shape)
    return reshape(operand, (extent if stride else 1 for extent, stride in spread.axes)) if spread else None


def take_operand(operand: Node, ranges: Sequence[range]) -> Node:
    """The part of a broadcast operand that goes with these ranges of the domain."""
    for axis, indices in enumerate(ranges):
        operand = operand if operand.shape[axis] == 1 else take(operand, axis, indices)
    return operand


def folded(node: Node) -> Node:
    """As a constant, if its value is known."""
    return constant(evaluate([node], {})[0]) if node.is_known and node.inputs else node


def reduce(function: str, source: Node, axes: Iterable[int], dtype: DType | None = None) -> Node:
    """The reduced axes stay, as unit axes. `dtype` is that of the running result, if it is wider than the source's."""
    dtype = dtype or source.dtype
    checked_function(function, dtype)
    axes = tuple(sorted({axis for axis in axes if source.shape[axis] != 1}))
    if not axes:
        return cast(source, dtype)
    op = Pointwise(Program((Argument(source.dtype, 0), Reduction(dtype, function, (0,)))), axes)
    if source.type.size == 0:
        return filled(op.infer(source.type).shape, neutral_element(function, dtype), dtype)
    return apply(op, source)
