"""Chooses a kernel for each node, and a place in memory for each operand."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from compiler.ir.graph import Graph, Node
from compiler.ir.samples import rows_of_a_sample
from compiler.kernels.contractor import Contractor
from compiler.kernels.kernel import Kernel, Launch
from compiler.kernels.knobs import Tuning, untuned
from compiler.kernels.select import select_kernel
from compiler.kernels.storage import Buffer, Place, in_a_row
from compiler.passes import PLANNING_LEVELS
from compiler.passes.reuse_memory import lay_out_arena
from compiler.passes.write_in_place import place_nodes
from compiler.target import Target


@dataclass(frozen=True)
class Plan:
    inputs: list[Place]
    outputs: list[Place]
    launches: dict[Node, Launch]
    symbols: dict[Kernel, str]
    offsets: dict[Buffer, int]
    constant_bytes: int
    pass_counts: dict[str, int]
    reselect: Callable[[Node, Tuning], Launch | None]  # one node's kernel under other settings, on the same places

    @property
    def memory_bytes(self) -> int:
        return max((offset + buffer.nbytes for buffer, offset in self.offsets.items()), default=0)

    def address(self, place: Place) -> int:
        return self.offsets[place.buffer] + place.byte_offset


def make_plan(graph: Graph, target: Target, threads: int, enabled: Collection[str], tuning: Tuning = untuned) -> Plan:
    places, in_place = place_nodes(graph, "write_in_place" in enabled)
    sample_rows = rows_of_a_sample(graph)
    new_contractor = partial(Contractor, target, threads, enabled)

    def select(node: Node, settings: Tuning, contractor: Contractor | None = None) -> Launch | None:
        sources = [places[source] for source in node.inputs]
        return select_kernel(node, sources, places[node], contractor or new_contractor(), settings, sample_rows[node])

    launches = {
        node: launch
        for node, contractor in _with_contractors(graph.nodes, new_contractor)
        if (launch := select(node, tuning, contractor))
    }
    inputs, outputs = ([places[node] for node in nodes] for nodes in (graph.inputs, graph.outputs))
    steps = [inputs, *(launch.places for launch in launches.values()), outputs]
    # In the order of use, so that prefetching past the end of one layer's weights fetches the next layer's.
    offsets, constant_bytes = in_a_row(
        place.buffer for step in steps for place in step if place.buffer.contents is not None
    )
    variables = [[place.buffer for place in step if place.buffer not in offsets] for step in steps]
    arena, reused = lay_out_arena(variables, "reuse_memory" in enabled)
    offsets |= {buffer: constant_bytes + offset for buffer, offset in arena.items()}

    kernels = [launch.kernel for launch in launches.values()]
    symbols = {kernel: f"{kernel.kind}_{number}" for number, kernel in enumerate(dict.fromkeys(kernels))}
    counts = dict.fromkeys(PLANNING_LEVELS, 0) | {"write_in_place": in_place, "reuse_memory": reused}
    counts |= Counter(name for kernel in kernels for name in kernel.applied_passes)
    return Plan(inputs, outputs, launches, symbols, offsets, constant_bytes, counts, select)


def _with_contractors(nodes: list[Node], new: Callable[[], Contractor]) -> Iterator[tuple[Node, Contractor]]:
    """Nodes with the same weights share what is prepared from them, which is let go after the last."""
    last_user = {node.inputs[1:2]: node for node in nodes}
    contractors: dict[tuple[Node, ...], Contractor] = defaultdict(new)
    for node in nodes:
        weights = node.inputs[1:2]
        yield node, contractors[weights]
        if node is last_user[weights]:
            del contractors[weights]
