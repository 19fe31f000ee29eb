"""Functions that make nodes, with NumPy's broadcasting and without no-ops."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from compiler.errors import UnsupportedError
from compiler.ir.graph import BOOL, FLOAT32, Array, DType, Node, Op, Shape, require
from compiler.ir.ops import Assemble, Constant, Pointwise
from compiler.ir.program import FUNCTIONS, Argument, Call, Program, Statistic, neutral_element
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


def transpose(source: Node, order: Iterable[int]) -> Node:
    order = tuple(order)
    return source if order == tuple(range(source.rank)) else apply(Transpose(order), source)


def broadcast(source: Node, shape: Shape) -> Node:
    source = with_rank(source, len(shape))
    return source if shape == source.shape else apply(Broadcast(shape), source)


def narrow(source: Node, axis: int, indices: range) -> Node:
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


def _replaced(values: Sequence[int], axis: int, value: int) -> Shape:
    return (*values[:axis], value, *values[axis + 1 :])


def concat(pieces: Sequence[Node], axis: int) -> Node:
    agree = len({(piece.rank, _replaced(piece.shape, axis, 0)) for piece in pieces}) == 1
    require(agree, f"cannot join {' and '.join(str(piece.type) for piece in pieces)} along axis {axis}")
    *starts, total = accumulate((piece.shape[axis] for piece in pieces), initial=0)
    corners = [_replaced((0,) * pieces[0].rank, axis, start) for start in starts]
    return _assemble(_replaced(pieces[0].shape, axis, total), list(zip(pieces, corners, strict=True)))


def pad(source: Node, before: Sequence[int], after: Sequence[int], value: ArrayLike) -> Node:
    shape = tuple(map(sum, zip(before, source.shape, after, strict=True)))
    pieces = [(source, tuple(before))]
    for axis in range(source.rank):
        # A slab covers the whole of the later axes, and only the source's part of the earlier ones.
        for start, extent in (0, before[axis]), (shape[axis] - after[axis], after[axis]):
            slab = filled((*source.shape[:axis], extent, *shape[axis + 1 :]), value, source.dtype)
            pieces.append((slab, (*before[:axis], start) + (0,) * (source.rank - axis - 1)))
    return _assemble(shape, pieces)


def _check_dtype(function: str, dtype: DType) -> None:
    if dtype.kind not in FUNCTIONS[function].kinds or (function in ("exp", "log", "tanh", "erf") and dtype != FLOAT32):
        raise UnsupportedError(f"{function} is not supported on {dtype}")


def call(function: str, *operands: Operand, dtype: DType | None = None) -> Node:
    """A scalar function on broadcast operands. Python numbers take the dtype of the last node."""
    like = [operand for operand in operands if isinstance(operand, Node)][-1].dtype
    _check_dtype(function, like)
    nodes = [operand if isinstance(operand, Node) else constant(operand, like) for operand in operands]
    expected = [BOOL, like, like] if function == "where" else [like] * len(nodes)
    found = [node.dtype for node in nodes]
    require(found == expected, f"cannot apply {function} to {' and '.join(map(str, found))}")
    result = Call(dtype or FUNCTIONS[function].result or like, function, tuple(range(len(nodes))))
    program = Program((*(Argument(node.dtype, index) for index, node in enumerate(nodes)), result))
    rank = max(node.rank for node in nodes)
    return apply(Pointwise(program), *(with_rank(node, rank) for node in nodes))


add, sub, mul, div = (partial(call, function) for function in ("add", "sub", "mul", "div"))


def cast(source: Node, dtype: DType) -> Node:
    return source if dtype == source.dtype else call("cast", source, dtype=dtype)


def reduce(function: str, source: Node, axes: Iterable[int]) -> Node:
    """The reduced axes stay, as unit axes."""
    _check_dtype(function, source.dtype)
    axes = tuple(sorted({axis for axis in axes if source.shape[axis] != 1}))
    if not axes:
        return source
    op = Pointwise(Program((Argument(source.dtype, 0), Statistic(source.dtype, function, (0,)))), axes)
    if source.type.size == 0:
        return filled(op.infer(source.type).shape, neutral_element(function, source.dtype), source.dtype)
    return apply(op, source)
