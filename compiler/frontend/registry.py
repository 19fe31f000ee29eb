"""The table of converters, and what they share.

A converter takes the node's inputs by position (None where one is left out) and its attributes by keyword, so an
attribute that it does not declare is refused. It may also ask for `opset`, and for `outputs`, the number of results.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from compiler.ir.evaluate import evaluate
from compiler.ir.graph import Array, Node, reachable, require
from compiler.ir.ops import Input

Converter = Callable[..., Node | Sequence[Node]]
CONVERTERS: dict[str, Converter] = {}

_Converter = TypeVar("_Converter", bound=Converter)


def converts(*op_types: str) -> Callable[[_Converter], _Converter]:
    def register(converter: _Converter) -> _Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        return converter

    return register


class ValueNeededError(Exception):
    """A shape or an axis depends on the values of these graph inputs."""

    def __init__(self, inputs: list[Input]) -> None:
        super().__init__(inputs)
        self.inputs = inputs
        self.node = ""


def value_of(node: Node) -> Array:
    """The value of an operand that has to be known when compiling."""
    if inputs := [source.op for source in reachable([node]) if isinstance(source.op, Input)]:
        raise ValueNeededError(inputs)
    return evaluate([node], {})[0]


def scalar_of(node: Node) -> Any:
    require(node.type.size == 1, f"expected one number, got {node.type}")
    return value_of(node).item()


def integers(*choices: Node | Sequence[int] | None) -> list[int] | None:
    """The first given of an input and an attribute, for values that moved from one to the other between opsets."""
    for choice in choices:
        if isinstance(choice, Node):
            return integers_of(choice)
        if choice is not None:
            return list(choice)
    return None


def integers_of(node: Node) -> list[int]:
    return [int(value) for value in value_of(node).flat]


def one_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def distinct_axes(axes: Iterable[int], rank: int) -> list[int]:
    found = [one_axis(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), f"axes {found} repeat")
    return found
