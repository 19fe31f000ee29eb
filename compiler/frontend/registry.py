"""The table of converters, and what they share.

A converter takes the node's inputs by position (None where one is left out) and its attributes by keyword, so an
attribute that it does not declare is refused. It may also ask for `opset`, and for `outputs`, the number of results.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

from compiler.errors import UnsupportedError
from compiler.ir.evaluate import known_value
from compiler.ir.graph import Array, Node, reachable, require
from compiler.ir.ops import Input

Converter = Callable[..., Node | Sequence[Node]]
CONVERTERS: dict[str, Converter] = {}
TAKE_HALVES: set[str] = set()
_PASSES_ON: dict[Converter, Callable[..., Any]] = {}

_LARGEST_FIXED_INPUT = 64  # elements: a shape or a list of axes
_Converter = TypeVar("_Converter", bound=Converter)


def converts(
    *op_types: str, takes_halves: bool = False, passes_on: Callable[..., Any] | None = None
) -> Callable[[_Converter], _Converter]:
    """A converter sees halves as float32, and its results are narrowed again, unless it `takes_halves` as they are.

    One that hands its other keywords to `passes_on` declares that function's attributes too.
    """

    def register(converter: _Converter) -> _Converter:
        CONVERTERS.update(dict.fromkeys(op_types, converter))
        TAKE_HALVES.update(op_types if takes_halves else ())
        if passes_on:
            _PASSES_ON[converter] = passes_on
        return converter

    return register


@cache
def keywords_of(converter: Converter) -> frozenset[str]:
    own = (name for name, entry in inspect.signature(converter).parameters.items() if entry.kind is entry.KEYWORD_ONLY)
    return frozenset(own) | (keywords_of(_PASSES_ON[converter]) if converter in _PASSES_ON else frozenset())


class ValueNeededError(Exception):
    """A shape or an axis depends on the values of these graph inputs."""

    def __init__(self, inputs: list[Input]) -> None:
        super().__init__(inputs)
        self.inputs = inputs
        self.node = ""

    def small_inputs(self) -> list[str]:
        """Their names. A large one is data, which changes with each call, so the model is refused."""
        for source in self.inputs:
            if source.type.size > _LARGEST_FIXED_INPUT:
                raise UnsupportedError(f"{self.node}: a shape or a setting depends on the data in {source.name!r}")
        return [source.name for source in self.inputs]


def value_of(node: Node) -> Array:
    """The value of an operand that has to be known when compiling."""
    if not node.is_known:
        raise ValueNeededError([source.op for source in reachable([node]) if isinstance(source.op, Input)])
    return known_value(node)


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
