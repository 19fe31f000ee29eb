"""Buffers, and the views of them that kernels read and write."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from compiler.ir.build import constant_value
from compiler.ir.graph import Array, Node, Shape, TensorType
from compiler.ir.layout import Layout, without_repeats
from compiler.ir.views import View
from compiler.target import aligned


@dataclass(eq=False)
class Buffer:
    nbytes: int
    contents: Array | None = None  # of a constant, stored in C order


@dataclass(frozen=True)
class BufferView:
    buffer: Buffer
    layout: Layout

    @property
    def byte_offset(self) -> int:
        return self.layout.offset * self.layout.dtype.itemsize

    def seen_as(self, layout: Layout | None) -> "BufferView":
        assert layout is not None
        return BufferView(self.buffer, layout)

    def broadcast(self, shape: Shape) -> "BufferView":
        return self.seen_as(self.layout.broadcast(shape))


def constant_buffer(array: Array) -> BufferView:
    distinct = without_repeats(array)
    layout = Layout.dense(TensorType(distinct.shape, array.dtype)).broadcast(array.shape)
    return BufferView(Buffer(distinct.nbytes, distinct), layout)


def default_view(node: Node, views: Mapping[Node, BufferView]) -> BufferView:
    """A `View` op looks at its input's buffer, which is in `views`. Any other node gets a dense buffer of its own."""
    if isinstance(node.op, View):
        source = views[node.inputs[0]]
        return source.seen_as(node.op.look(source.layout))
    array = constant_value(node)
    return BufferView(Buffer(node.type.nbytes), Layout.dense(node.type)) if array is None else constant_buffer(array)


def in_a_row(buffers: Iterable[Buffer]) -> tuple[dict[Buffer, int], int]:
    """Their offsets, and the bytes that they take."""
    offsets, end = {}, 0
    for buffer in dict.fromkeys(buffers):
        offsets[buffer], end = end, end + aligned(buffer.nbytes)
    return offsets, end
