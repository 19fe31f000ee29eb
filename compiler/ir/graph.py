"""Nodes and graphs. A node is the value that it computes, and a graph is whatever its outputs reach."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

BOOL, INT8, UINT8, INT32, INT64 = (np.dtype(name) for name in ("bool", "int8", "uint8", "int32", "int64"))
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
# These two are only ever stored, moved and converted: arithmetic on them is done in float32.
HALVES = FLOAT16, BFLOAT16 = np.dtype("float16"), np.dtype(ml_dtypes.bfloat16)

# With fewer channels than this, an image is quicker to go through plane by plane than pixel by pixel.
FEW_CHANNELS = 8


class ShapeError(ValueError):
    """Operands that an op's shape rule rejects."""


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise ShapeError(reason)


_dtype_name = cache(str)  # NumPy takes microseconds over it, and each `require` words its reason in advance


@dataclass(frozen=True)
class TensorType:
    shape: Shape
    dtype: DType

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{_dtype_name(self.dtype)}{list(self.shape)}"


class Op(ABC):
    """An operation with one result. Equal ops on the same inputs give the same value."""

    is_input: ClassVar[bool] = False

    @abstractmethod
    def infer(self, *inputs: TensorType) -> TensorType:
        """The type of the result, or a `ShapeError`."""

    @abstractmethod
    def evaluate(self, *inputs: Array) -> Array:
        """The meaning of the op: it folds constants, and tests hold the kernels to it."""


@dataclass(eq=False, repr=False)
class Node:
    op: Op
    inputs: tuple[Node, ...]
    type: TensorType
    origins: tuple[str, ...] = ()  # the ONNX nodes that it stands for

    def __post_init__(self) -> None:
        # Whether its value can be worked out when compiling.
        self.is_known: bool = all(source.is_known for source in self.inputs) and not self.op.is_input

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def rank(self) -> int:
        return self.type.rank

    def with_inputs(self, inputs: Iterable[Node]) -> Node:
        inputs = tuple(inputs)
        return self if inputs == self.inputs else Node(self.op, inputs, self.type, self.origins)

    def __repr__(self) -> str:
        return f"<{type(self.op).__name__} {self.type} from {', '.join(self.origins) or 'nowhere'}>"


def joined_origins(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(origin for node in nodes for origin in node.origins))


def reachable(roots: Iterable[Node], known: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """The roots and all that they read, inputs first, without entering `known` nodes."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, inputs_done = stack.pop()
        if inputs_done:
            order.append(node)
        elif node not in seen and not known(node):
            seen.add(node)
            stack.append((node, True))
            stack += [(source, False) for source in reversed(node.inputs)]
    return order


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]

    @cached_property
    def nodes(self) -> list[Node]:
        """In execution order. Dead code is never listed, so no pass has to remove it."""
        return reachable(self.outputs)

    @cached_property
    def readers(self) -> dict[Node, list[Node]]:
        readers: dict[Node, list[Node]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for source in dict.fromkeys(node.inputs):
                readers[source].append(node)
        return readers

    def rebuild(self, replace: Callable[[Node, dict[Node, Node]], Node | None]) -> Graph:
        """`replace` gets each node, inputs first, and what the earlier ones became. None keeps the node's op."""
        current: dict[Node, Node] = {}
        for node in self.nodes:
            current[node] = replace(node, current) or node.with_inputs(current[source] for source in node.inputs)
        return self.with_outputs(current[output] for output in self.outputs)

    def with_outputs(self, outputs: Iterable[Node]) -> Graph:
        """The same graph if nothing has changed, so that its nodes and readers are not listed again."""
        outputs = tuple(outputs)
        return self if outputs == self.outputs else Graph(self.inputs, outputs)

    @cached_property
    def uses(self) -> Counter[Node]:
        """Readers of each node, counting the caller as a reader of the outputs."""
        uses = Counter({node: len(readers) for node, readers in self.readers.items()})
        uses.update(self.outputs)
        return uses
