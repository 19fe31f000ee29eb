"""slice(f(x)) = f(slice(x)): where all its readers take the same part of a value, only that part is computed.

A classifier reads one token of an encoder's last layer, and a strided 1×1 conv reads one pixel in four.
"""

from dataclasses import replace

from compiler.ir import build
from compiler.ir.axes import source_axes, with_extent
from compiler.ir.contractions import Conv, Window
from compiler.ir.graph import Graph, Node, Op
from compiler.ir.views import Reshape, Slice, as_slice
from compiler.passes.rewrite import PassLog

Part = tuple[range, ...]


def _whole(node: Node) -> Part:
    return tuple(map(range, node.shape))


def drop_unread(graph: Graph, log: PassLog) -> Graph:
    wanted = {output: _whole(output) for output in graph.outputs}
    plans: dict[Node, tuple[Part, Op, list[Part]]] = {}
    for node in reversed(graph.nodes):
        plans[node] = _plan(node, wanted[node])
        for source, part in zip(node.inputs, plans[node][2], strict=True):
            wanted[source] = part if wanted.get(source, part) == part else _whole(source)
    log.fired = sum(part != _whole(node) for node, (part, _, _) in plans.items())

    def narrowed(node: Node, current: dict[Node, Node]) -> Node | None:
        part, op, needs = plans[node]
        is_cut = any(plans[source][0] != _whole(source) for source in node.inputs)
        if part == _whole(node) and not is_cut:
            return None
        sources = [
            _cut(current[source], plans[source][0], need) for source, need in zip(node.inputs, needs, strict=True)
        ]
        result = sources[0] if isinstance(node.op, Slice) else build.apply(op, *sources)
        result.origins = result.origins or node.origins
        return result

    return graph.rebuild(narrowed) if log.fired else graph


def _cut(source: Node, computed: Part, need: Part) -> Node:
    """Along each axis, either the needed part was computed, or all of it."""
    for axis, (have, indices) in enumerate(zip(computed, need, strict=True)):
        source = source if have == indices else build.folded(build.take(source, axis, indices))
    return source


def _plan(node: Node, wanted: Part) -> tuple[Part, Op, list[Part]]:
    """The part that the node computes, its op for that, and the parts of its inputs that it needs."""
    op, part, needs = node.op, list(_whole(node)), [list(_whole(source)) for source in node.inputs]
    if isinstance(op, Slice):
        inner = zip(op.ranges, wanted, strict=True)
        return wanted, op, [tuple(own[as_slice(indices)] for own, indices in inner)]
    for axis, indices in enumerate(wanted):
        if isinstance(op, Conv) and 0 < axis < node.rank - 1 and indices.step > 0:
            op, needs[0][axis] = _narrowed_conv(op, axis - 1, indices)
            part[axis] = indices
        elif indices != part[axis] and (axes := source_axes(node, axis)) and _keeps_extent(node, axis, axes):
            op, part[axis] = with_extent(op, axis, len(indices)), indices
            for need, along in zip(needs, axes, strict=True):
                if along is not None:
                    need[along] = indices
    return tuple(part), op, [tuple(need) for need in needs]


def _keeps_extent(node: Node, axis: int, axes: list[int | None]) -> bool:
    return not isinstance(node.op, Reshape) or node.inputs[0].shape[axes[0] or 0] == node.shape[axis]


def _narrowed_conv(op: Conv, axis: int, outputs: range) -> tuple[Conv, range]:
    """The conv that gives these outputs along a spatial axis, and the pixels that it reads."""
    window, stride = op.window, op.window.strides[axis]
    start, last, step = outputs[0] * stride, outputs[-1] * stride, outputs.step * stride
    is_point = window.size[axis] == 1
    strides = build.replaced(window.strides, axis, 1 if is_point else step)
    pixels = range(start, last + window.spans[axis], step if is_point else 1)
    return replace(op, window=Window(window.size, strides, window.dilations)), pixels
