"""Chooses a kernel for each node, and a place in memory for each operand."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from compiler.ir.graph import Graph, Node
from compiler.ir.samples import rows_of_a_sample
from compiler.kernels.buffers import Buffer, BufferView, in_a_row
from compiler.kernels.kernel import Kernel, Launch, Lowering
from compiler.kernels.knobs import Tuning
from compiler.kernels.lower import lower_node
from compiler.memory.arena import lay_out_arena
from compiler.memory.write_in_place import assign_buffers
from compiler.passes import PLANNING_LEVELS
from compiler.target import Target


@dataclass(frozen=True)
class Plan:
    inputs: list[BufferView]
    outputs: list[BufferView]
    launches: dict[Node, Launch]
    symbols: dict[Kernel, str]
    offsets: dict[Buffer, int]
    constant_bytes: int
    pass_counts: dict[str, int]
    lower_again: Callable[[Node, Tuning], Launch | None]  # one node's kernel under other settings, on the same buffers

    @property
    def memory_bytes(self) -> int:
        return max((offset + buffer.nbytes for buffer, offset in self.offsets.items()), default=0)

    def address(self, view: BufferView) -> int:
        return self.offsets[view.buffer] + view.byte_offset


def make_plan(
    graph: Graph, target: Target, threads: int, enabled: Collection[str], tuning: Tuning, is_recurrent: bool
) -> Plan:
    views, in_place = assign_buffers(graph, target, "write_in_place" in enabled)
    sample_rows = rows_of_a_sample(graph, is_recurrent)
    new_lowering = partial(Lowering, target, threads, enabled)

    def lower(node: Node, settings: Tuning, lowering: Lowering | None = None) -> Launch | None:
        sources = [views[source] for source in node.inputs]
        return lower_node(node, sources, views[node], lowering or new_lowering(), settings, sample_rows[node])

    launches = {
        node: launch
        for node, lowering in _with_lowerings(graph.nodes, new_lowering)
        if (launch := lower(node, tuning, lowering))
    }
    inputs, outputs = ([views[node] for node in nodes] for nodes in (graph.inputs, graph.outputs))
    steps = [inputs, *(launch.views for launch in launches.values()), outputs]
    # In the order of use, so that prefetching past the end of one layer's weights fetches the next layer's.
    offsets, constant_bytes = in_a_row(
        view.buffer for step in steps for view in step if view.buffer.contents is not None
    )
    variables = [[view.buffer for view in step if view.buffer not in offsets] for step in steps]
    arena, reused = lay_out_arena(variables, "reuse_memory" in enabled)
    offsets |= {buffer: constant_bytes + offset for buffer, offset in arena.items()}

    kernels = [launch.kernel for launch in launches.values()]
    symbols = {kernel: f"{kernel.kind}_{number}" for number, kernel in enumerate(dict.fromkeys(kernels))}
    counts = dict.fromkeys(PLANNING_LEVELS, 0) | {"write_in_place": in_place, "reuse_memory": reused}
    counts |= Counter(name for kernel in kernels for name in kernel.applied_passes)
    return Plan(inputs, outputs, launches, symbols, offsets, constant_bytes, counts, lower)


def _with_lowerings(nodes: list[Node], new: Callable[[], Lowering]) -> Iterator[tuple[Node, Lowering]]:
    """Nodes with the same weights share what is prepared from them, which is let go after the last."""
    last_user = {node.inputs[1:2]: node for node in nodes}
    lowerings: dict[tuple[Node, ...], Lowering] = defaultdict(new)
    for node in nodes:
        weights = node.inputs[1:2]
        yield node, lowerings[weights]
        if node is last_user[weights]:
            del lowerings[weights]
