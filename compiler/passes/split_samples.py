"""f(batch) = concat(f(first samples), f(next samples), ...), for the layers whose activations outgrow the cache.

The later layers of a network have small activations and large weights, so they still take the whole batch at once.
"""

from itertools import accumulate

from compiler.ir import build
from compiler.ir.axes import source_axes, with_extent
from compiler.ir.graph import Graph, Node
from compiler.ir.layout import without_repeats
from compiler.ir.samples import Samples, find_samples
from compiler.ir.views import View
from compiler.passes.rewrite import PassLog

_FEWEST_BYTES = 2 << 20  # in a group's largest tensor; smaller groups would cost more in calls than they save
_CACHED_BYTES = 2 << 20  # a smaller tensor is read back quickly anyway
_MOST_NODES = 8000  # compiling takes time for each copy


def split_samples(graph: Graph, log: PassLog) -> Graph:
    # The earliest input decides: a later one may be a mask [tokens, tokens], or a state [layers, batch, width].
    batch = next((source.shape[0] for source in graph.inputs if source.rank > 1 and source.shape[0] > 1), 1)
    found = find_samples(graph, batch)
    tracked = {node: samples for node, samples in found.items() if samples and len(samples.indices) > 1}
    count = max((len(samples.indices) for samples in tracked.values()), default=1)
    nodes = [node for node, samples in tracked.items() if node.inputs and len(samples.indices) == count]
    largest = max((node.type.nbytes for node in nodes), default=0)
    most_groups = min(largest // _FEWEST_BYTES, _MOST_NODES // max(len(nodes), 1), count)
    groups = max(divisor for divisor in range(1, max(most_groups, 1) + 1) if count % divisor == 0)
    gains = list(accumulate((_bytes_saved(node, groups) for node in nodes), initial=0))
    region = {node: tracked[node] for node in nodes[: gains.index(max(gains))]}
    if groups == 1 or not region:
        return graph
    log.fired = len(region)
    return _Splitter(region, groups).split(graph)


def _bytes_saved(node: Node, groups: int) -> int:
    """A result is written and read in the cache, but each group reads the weights again."""
    if isinstance(node.op, View):
        return 0
    constants = (build.constant_value(source) for source in node.inputs)
    weights = sum(without_repeats(array).nbytes for array in constants if array is not None)
    return 2 * node.type.nbytes * (node.type.nbytes > _CACHED_BYTES) - weights * (groups - 1)


class _Splitter:
    def __init__(self, region: dict[Node, Samples], groups: int) -> None:
        self._region, self._groups = region, groups
        self._parts: dict[tuple[Node, int], list[Node]] = {}

    def split(self, graph: Graph) -> Graph:
        return graph.rebuild(lambda node, current: self._split(node, current) if node in self._region else None)

    def _split(self, node: Node, current: dict[Node, Node]) -> Node:
        """The whole is only computed if something outside the region reads it."""
        axis = self._region[node].axis
        op = with_extent(node.op, axis, node.shape[axis] // self._groups)
        inputs = zip(node.inputs, source_axes(node, axis) or (), strict=True)
        sources = [self._parts_of(current[source], along) for source, along in inputs]
        parts = [build.apply(op, *operands) for operands in zip(*sources, strict=True)]
        whole = build.concat(parts, axis)
        for made in (*parts, whole):
            made.origins = node.origins
        self._parts[whole, axis] = parts
        return whole

    def _parts_of(self, source: Node, axis: int | None) -> list[Node]:
        if axis is None:
            return [source] * self._groups
        if (source, axis) not in self._parts:
            size = source.shape[axis] // self._groups
            shares = (range(start, start + size) for start in range(0, source.shape[axis], size))
            self._parts[source, axis] = [build.folded(build.take(source, axis, share)) for share in shares]
        return self._parts[source, axis]
