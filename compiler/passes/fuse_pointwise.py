"""g(f(x), y) = (g ∘ f)(x, y): a pointwise node joins the kernel of its readers, if they all share one.

Reductions over the same axes join too, so a softmax or a layer norm becomes one kernel however it was spelled.
"""

from dataclasses import dataclass, field

from compiler.ir import build
from compiler.ir.graph import Graph, Node, Shape, joined_origins
from compiler.ir.ops import Pointwise
from compiler.ir.program import Argument, Literal, ProgramBuilder, Reduction
from compiler.ir.views import broadcast_shape
from compiler.passes.rewrite import PassLog

_MOST_NODES = 128  # LLVM's time grows faster than the size of a loop body


@dataclass
class _Loop:
    """The loop nest that a node wants to run in."""

    domain: Shape
    axes: Shape
    members: list[Node] = field(default_factory=list)  # readers first

    def admits(self, other: "_Loop") -> bool:
        same_axes = self.axes == other.axes or not self.axes or not other.axes
        return self.domain == other.domain and same_axes and len(self.members) < _MOST_NODES


def fuse_pointwise(graph: Graph, log: PassLog) -> Graph:
    loops = {loop.members[0]: loop for loop in _group(graph).values()}
    log.fired = sum(len(loop.members) - 1 for loop in loops.values())
    return graph.rebuild(lambda node, current: _merge(loops[node], current) if node in loops else None)


def _group(graph: Graph) -> dict[Node, _Loop]:
    loops: dict[Node, _Loop] = {}
    for node in graph.nodes:
        if isinstance(node.op, Pointwise):
            domain = broadcast_shape(*(source.shape for source in node.inputs))
            # Arithmetic on a reduction, such as 1 / sqrt(variance), belongs in the reduction's loop.
            reductions = [loops[s] for s in node.inputs if s in loops and loops[s].domain != s.shape == domain]
            inherits = reductions and not node.op.axes
            loops[node] = _Loop(reductions[0].domain, reductions[0].axes) if inherits else _Loop(domain, node.op.axes)
    outputs = set(graph.outputs)
    for node in reversed(list(loops)):
        hosts = [loops.get(reader) for reader in graph.readers[node]]
        host = hosts[0] if hosts and node not in outputs else None
        if host and all(other is host for other in hosts) and host.admits(loops[node]):
            host.axes = host.axes or loops[node].axes
            loops[node] = host
        loops[node].members.append(node)
    return loops


def _merge(loop: _Loop, current: dict[Node, Node]) -> Node:
    members = loop.members[::-1]
    outside = dict.fromkeys(source for member in members for source in member.inputs if source not in members)
    scalars = {
        source: array for source in outside if (array := build.constant_value(source)) is not None and array.size == 1
    }
    arguments = [source for source in outside if source not in scalars] or list(outside)
    program = ProgramBuilder()
    positions = {source: program.add(Literal(source.dtype, array.tobytes())) for source, array in scalars.items()}
    positions |= {source: program.add(Argument(source.dtype, index)) for index, source in enumerate(arguments)}
    for member in members:
        assert isinstance(member.op, Pointwise)
        positions[member] = program.inline(member.op.program, [positions[source] for source in member.inputs])
    merged = program.finish(positions[members[-1]])
    axes = loop.axes if any(isinstance(instruction, Reduction) for instruction in merged.instructions) else ()
    node = build.apply(Pointwise(merged, axes), *(current[source] for source in arguments))
    node.origins = joined_origins(members)
    return node
