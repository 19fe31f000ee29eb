"""Ops that find where the largest values are."""

from functools import partial

from compiler.errors import UnsupportedError
from compiler.frontend.ops.elementwise import is_nan
from compiler.frontend.ops.indexing import gather_elements, positions, scatter_elements
from compiler.frontend.ops.norms import softmax_axes
from compiler.frontend.ops.shapes import drop_axes
from compiler.frontend.registry import CONVERTERS, converts, one_axis, scalar_of
from compiler.ir import build
from compiler.ir.build import call
from compiler.ir.graph import INT32, INT64, Node, require

_LONGEST_RANKED = 4096  # ranking compares every pair


def _position_of(function: str, x: Node, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Node:
    axis = one_axis(axis, x.rank)
    is_extreme = call("or", call("equal", x, build.reduce(function, x, [axis])), is_nan(x))
    candidates = call("where", is_extreme, positions(x.shape, axis), -1 if select_last_index else x.shape[axis])
    found = build.reduce("max" if select_last_index else "min", candidates, [axis])
    return found if keepdims else drop_axes(found, [axis])


CONVERTERS.update(ArgMax=partial(_position_of, "max"), ArgMin=partial(_position_of, "min"))


@converts("Hardmax")
def hardmax(x: Node, *, opset: int, axis: int | None = None) -> Node:
    axes = softmax_axes(x, axis, opset)
    rows = build.merge_axes(x, axes)
    is_chosen = call("equal", positions(rows.shape, axes[0]), _position_of("max", rows, axis=axes[0]))
    return build.reshape(build.cast(is_chosen, x.dtype), x.shape)


@converts("TopK")
def top_k(
    x: Node, count: Node | None = None, *, axis: int = -1, k: int = 0, largest: int = 1, sorted: int = 1
) -> list[Node]:
    """An element's rank is the number of others that come before it. NaN counts as the largest value."""
    axis, k = one_axis(axis, x.rank), scalar_of(count) if count else k
    length = x.shape[axis]
    require(0 <= k <= length, f"cannot take {k} of {length} elements")
    if length > _LONGEST_RANKED:
        raise UnsupportedError(f"axes of up to {_LONGEST_RANKED} elements are supported, not {length}")
    own, other = (
        build.reshape(x, (*x.shape[:axis], *pair, *x.shape[axis + 1 :])) for pair in ((length, 1), (1, length))
    )

    def below(first: Node, second: Node) -> Node:
        return call("or", call("less", first, second), call("and", call("equal", first, first), is_nan(second)))

    beats, loses = (below(own, other), below(other, own))[:: 1 if largest else -1]
    is_earlier = call("less", positions(other.shape, axis + 1), positions(own.shape, axis))
    comes_before = call("where", loses, False, call("or", beats, is_earlier))
    ranks = drop_axes(build.reduce("add", build.cast(comes_before, INT32), [axis + 1]), [axis + 1])
    order = scatter_elements(
        build.filled(x.shape, 0, INT64), ranks, build.broadcast(positions(x.shape, axis), x.shape), axis=axis
    )
    indices = build.take(order, axis, range(k))
    return [gather_elements(x, indices, axis=axis), indices]
