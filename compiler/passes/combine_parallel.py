"""f(x @ a), f(x @ b), f(x @ c) = slices of f(x @ [a b c]): siblings that read one input become one wider op.

The driver groups ops by their input and then by a policy's key, and follows the branches down for as long as they all
apply the same elementwise op to constants.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import accumulate

from compiler.ir import build
from compiler.ir.contractions import Conv, MatMul
from compiler.ir.graph import Graph, Node, joined_origins
from compiler.ir.ops import Assemble, Pointwise
from compiler.passes.rewrite import PassLog

Policy = Callable[[Node], Hashable | None]  # ops with equal keys can be joined; None for an op of another kind
Level = list[Node]  # one node of each branch

_FEWEST_BRANCHES = 3
_COPY_COST = 2  # in reads of as many bytes


def conv_policy(node: Node) -> Hashable | None:
    """Padding is a node before the conv, so siblings with different padding have different inputs."""
    return node.op.window if isinstance(node.op, Conv) and node.op.groups == 1 else None


def dense_policy(node: Node) -> Hashable | None:
    return () if isinstance(node.op, MatMul) and max(node.inputs[1].shape[:-2], default=1) == 1 else None


def batch_matmul_policy(node: Node) -> Hashable | None:
    return node.inputs[1].shape[:-2] if isinstance(node.op, MatMul) and dense_policy(node) is None else None


def combine_parallel(graph: Graph, log: PassLog, policy: Policy) -> Graph:
    groups: dict[Hashable, Level] = defaultdict(list)
    for node in graph.nodes:
        if (key := policy(node)) is not None and node.inputs[1].is_known and not node.is_known:
            groups[node.inputs[0], node.inputs[1].dtype, key].append(node)
    levels_above: dict[Node, list[Level]] = {}
    for siblings in groups.values():
        if 1 < len(siblings) < _FEWEST_BRANCHES:
            log.refuse(siblings[0], f"{len(siblings)} branches are fewer than {_FEWEST_BRANCHES}")
        if len(siblings) >= _FEWEST_BRANCHES:
            levels = [siblings]
            while following := _next_level(graph, levels[-1]):
                levels.append(following)
            if _pays(graph, levels):
                levels_above |= dict.fromkeys(levels[-1], levels)
                log.fired += 1
            else:
                log.refuse(
                    siblings[0], "the results would have to be copied, which costs more than rereading the input"
                )
    slices: dict[Node, Node] = {}

    def replace(node: Node, current: dict[Node, Node]) -> Node | None:
        if node in levels_above and node not in slices:
            levels = levels_above[node]
            slices.update(zip(levels[-1], _combine(levels, current[levels[0][0].inputs[0]]), strict=True))
        return slices.get(node)

    return graph.rebuild(replace) if log.fired else graph


def _sole_reader(graph: Graph, node: Node) -> Node | None:
    return graph.readers[node][0] if graph.uses[node] == 1 and graph.readers[node] else None


def _next_level(graph: Graph, tips: Level) -> Level | None:
    readers = [reader for tip in tips if (reader := _sole_reader(graph, tip))]
    if len(readers) < len(tips):
        return None
    forms = set()
    for tip, reader in zip(tips, readers, strict=True):
        if not isinstance(reader.op, Pointwise) or reader.op.axes or reader.shape != tip.shape:
            return None
        if not all(source is tip or source.is_known for source in reader.inputs):
            return None
        forms.add((reader.op, tuple(None if source is tip else source.shape[:-1] for source in reader.inputs)))
    return readers if len(forms) == 1 else None


def _pays(graph: Graph, levels: list[Level]) -> bool:
    """A slice can be neither written in place nor given an epilogue, so such a reader costs a pass over it."""
    spared = (len(levels[0]) - 1) * levels[0][0].inputs[0].type.nbytes
    copied = sum(
        tip.type.nbytes
        for tip in levels[-1]
        if (reader := _sole_reader(graph, tip)) and isinstance(reader.op, Assemble | Pointwise)
    )
    return spared >= _COPY_COST * copied


def _combine(levels: list[Level], source: Node) -> list[Node]:
    widths = [node.shape[-1] for node in levels[0]]
    wide = source
    for level in levels:
        by_position = zip(*(node.inputs for node in level), strict=True)
        wide = build.apply(
            level[0].op, *(_joined(operands, widths) if operands[0].is_known else wide for operands in by_position)
        )
        wide.origins = joined_origins(level)
    ends = accumulate(widths)
    return [build.take(wide, wide.rank - 1, range(end - width, end)) for end, width in zip(ends, widths, strict=True)]


def _joined(constants: tuple[Node, ...], widths: list[int]) -> Node:
    if len(set(constants)) == 1 and constants[0].shape[-1] == 1 and max(widths) > 1:
        return constants[0]  # a scalar that all share
    spread = [build.broadcast(node, (*node.shape[:-1], width)) for node, width in zip(constants, widths, strict=True)]
    return build.folded(build.concat(spread, spread[0].rank - 1))
