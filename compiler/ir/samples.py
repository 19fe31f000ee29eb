"""Follows the samples of a batch through a graph. A sample is an index along the first axis of the inputs."""

import math
from dataclasses import dataclass

from compiler.ir.axes import source_axes
from compiler.ir.fused import PointwiseAssemble
from compiler.ir.graph import Graph, Node
from compiler.ir.ops import Assemble
from compiler.ir.views import Slice


@dataclass(frozen=True)
class Samples:
    """These samples share `axis` equally and in order, and none has met another."""

    indices: range
    axis: int = 0  # always 0 for a single sample, which has the whole tensor to itself


def rows_of_a_sample(graph: Graph, is_recurrent: bool = False) -> dict[Node, int]:
    """For each node, counting along all axes but the last, rows come in runs of this many that are one sample's."""
    # Where the inputs' first axes differ, any of them may be the batch. ONNX's recurrent ops take it second.
    shapes = {source.shape for source in graph.inputs if source.rank and source.shape[0] > 1}
    batches = {(shape[axis], axis) for shape in shapes for axis in range(min(len(shape), 1 + is_recurrent))}
    runs = {node: math.prod(node.shape[:-1]) for node in graph.nodes}
    for count, axis in batches:
        for node, samples in find_samples(graph, count, axis).items() if count > 1 else ():
            runs[node] = math.gcd(runs[node], _run_of_rows(node, samples))
    return runs


def find_samples(graph: Graph, count: int, axis: int = 0) -> dict[Node, Samples | None]:
    """None where the trail is lost, or samples have been mixed. A node that no sample reaches is left out."""
    found: dict[Node, Samples | None] = {}
    for node in graph.nodes:
        if node.op.is_input and node.shape[axis : axis + 1] == (count,):
            found[node] = Samples(range(count), axis)
        elif reached := {at: found[source] for at, source in enumerate(node.inputs) if source in found}:
            found[node] = _follow(node, reached)
    return found


def _follow(node: Node, reached: dict[int, Samples | None]) -> Samples | None:
    known = {at: samples for at, samples in reached.items() if samples}
    first = next(iter(known.values()), None)
    if first is None:
        return None
    if any(samples.indices != first.indices for samples in known.values()):
        return _joined(node, list(known.values())) if len(known) == len(node.inputs) else None
    # An operand whose trail is lost must line up with the samples that it meets, or the model itself mixes them.
    if len(known) < len(reached) and (len(first.indices) == 1 or isinstance(node.op, Assemble | PointwiseAssemble)):
        return None
    if len(first.indices) == 1:
        return first
    for axis, extent in enumerate(node.shape):
        axes = source_axes(node, axis) if extent % len(first.indices) == 0 else None
        if axes and all(samples.axis == axes[at] for at, samples in known.items()):
            return Samples(first.indices, axis)
    if isinstance(node.op, Slice):
        taken, share = node.op.ranges[first.axis], node.inputs[0].shape[first.axis] // len(first.indices)
        if taken.step == 1 and taken.start % share == taken.stop % share == 0:
            indices = first.indices[taken.start // share : taken.stop // share]
            return Samples(indices, first.axis if len(indices) > 1 else 0)
    return None


def _joined(node: Node, groups: list[Samples]) -> Samples | None:
    """A concat of equal groups of samples in their order, such as `split_samples` ends with."""
    if not isinstance(node.op, Assemble) or len({piece.shape for piece in node.inputs}) > 1:
        return None
    axes = [axis for axis, extent in enumerate(node.inputs[0].shape) if extent != node.shape[axis]]
    start, size, axis = groups[0].indices.start, len(groups[0].indices), axes[0]
    for group, corner in zip(groups, node.op.corners, strict=True):
        first = start + corner[axis] // node.inputs[0].shape[axis] * size
        if len(axes) > 1 or group != Samples(range(first, first + size), axis if size > 1 else 0):
            return None
    return Samples(range(start, start + size * len(groups)), axis)


def _run_of_rows(node: Node, samples: Samples | None) -> int:
    if samples is None or (len(samples.indices) > 1 and samples.axis == node.rank - 1):
        return 1
    return math.prod(node.shape[samples.axis : -1]) // len(samples.indices)
