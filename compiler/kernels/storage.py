"""Buffers, and the places in them that kernels read and write."""

from collections.abc import Iterable
from dataclasses import dataclass

from compiler.ir.build import constant_value
from compiler.ir.graph import Array, Node, TensorType
from compiler.ir.layout import Layout, without_repeats

CACHE_LINE = 64


def aligned(nbytes: int) -> int:
    return -(-nbytes // CACHE_LINE) * CACHE_LINE


@dataclass(eq=False)
class Buffer:
    nbytes: int
    contents: Array | None = None  # of a constant, stored in C order


@dataclass(frozen=True)
class Place:
    buffer: Buffer
    layout: Layout

    @property
    def byte_offset(self) -> int:
        return self.layout.offset * self.layout.dtype.itemsize

    def seen_as(self, layout: Layout | None) -> "Place":
        assert layout is not None
        return Place(self.buffer, layout)


def constant_storage(array: Array) -> Place:
    distinct = without_repeats(array)
    layout = Layout.dense(TensorType(distinct.shape, array.dtype)).broadcast(array.shape)
    return Place(Buffer(distinct.nbytes, distinct), layout)


def own_storage(node: Node) -> Place:
    array = constant_value(node)
    return Place(Buffer(node.type.nbytes), Layout.dense(node.type)) if array is None else constant_storage(array)


def in_a_row(buffers: Iterable[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Their offsets, and the bytes that they take."""
    offsets, end = {}, 0
    for buffer in dict.fromkeys(buffers):
        offsets[buffer], end = end, end + aligned(buffer.nbytes)
    return offsets, end
