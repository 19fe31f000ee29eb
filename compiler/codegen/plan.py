"""Chooses a kernel for each node, and a place in memory for each operand."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from compiler.ir.graph import Graph, Node
from compiler.ir.samples import find_samples, rows_of_a_sample
from compiler.kernels.contraction import Contraction
from compiler.kernels.contractor import Contractor
from compiler.kernels.kernel import Kernel, Launch
from compiler.kernels.knobs import Tuning, untuned
from compiler.kernels.pieces import Pieces
from compiler.kernels.products import PairProducts
from compiler.kernels.select import select_kernel
from compiler.kernels.storage import Buffer, Place, aligned
from compiler.kernels.strassen import StrassenContraction
from compiler.kernels.winograd import WinogradConv
from compiler.passes.log import PassLog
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
        return self.offsets[place.buffer] + place.layout.offset * place.layout.dtype.itemsize


def make_plan(graph: Graph, target: Target, threads: int, enabled: Collection[str], tuning: Tuning = untuned) -> Plan:
    in_place = PassLog()
    places = place_nodes(graph, in_place if "write_in_place" in enabled else None)
    samples = find_samples(graph)

    def select(node: Node, settings: Tuning, contractor: Contractor | None = None) -> Launch | None:
        sources, sample_rows = [places[source] for source in node.inputs], rows_of_a_sample(node, samples.get(node))
        contractor = contractor or Contractor(target, threads, enabled)
        return select_kernel(node, sources, places[node], contractor, settings, sample_rows)

    # Nodes with the same weights share what is prepared from them, which is let go after the last.
    weights = {node: node.inputs[1:2] for node in graph.nodes}
    last_user = {key: node for node, key in weights.items()}
    contractors: dict[tuple[Node, ...], Contractor] = defaultdict(lambda: Contractor(target, threads, enabled))
    launches = {}
    for node, key in weights.items():
        if launch := select(node, tuning, contractors[key]):
            launches[node] = launch
        if node is last_user[key]:
            del contractors[key]
    copies = {node: launch.kernel for node, launch in launches.items() if isinstance(launch.kernel, Pieces)}
    if "vectorise_copies" not in enabled:
        launches |= {
            node: replace(launches[node], kernel=replace(copy, is_vectorised=False)) for node, copy in copies.items()
        }
        copies = {}
    inputs, outputs = ([places[node] for node in nodes] for nodes in (graph.inputs, graph.outputs))
    steps = [inputs, *(launch.places for launch in launches.values()), outputs]
    # In the order of use, so that prefetching past the end of one layer's weights fetches the next layer's.
    offsets, constant_bytes = _in_a_row(
        place.buffer for step in steps for place in step if place.buffer.contents is not None
    )
    variables = [[place.buffer for place in step if place.buffer not in offsets] for step in steps]
    arena, reused = lay_out_arena(variables, "reuse_memory" in enabled)
    offsets |= {buffer: constant_bytes + offset for buffer, offset in arena.items()}
    kernels = dict.fromkeys(launch.kernel for launch in launches.values())
    symbols = {kernel: f"{kernel.kind}_{number}" for number, kernel in enumerate(kernels)}
    counts = {"write_in_place": in_place.fired, "vectorise_copies": len(copies), "reuse_memory": reused}
    counts |= _method_counts([launch.kernel for launch in launches.values()])
    return Plan(inputs, outputs, launches, symbols, offsets, constant_bytes, counts, select)


def _method_counts(kernels: list[Kernel]) -> dict[str, int]:
    inner = (kernel.products if isinstance(kernel, WinogradConv) else kernel for kernel in kernels)
    contractions = [kernel for kernel in inner if isinstance(kernel, Contraction)]
    return {
        "winograd": sum(isinstance(kernel, WinogradConv) for kernel in kernels),
        "pair_products": sum(isinstance(kernel.products, PairProducts) for kernel in contractions),
        "strassen": sum(isinstance(kernel, StrassenContraction) for kernel in contractions),
    }


def _in_a_row(buffers: Iterable[Buffer]) -> tuple[dict[Buffer, int], int]:
    offsets, end = {}, 0
    for buffer in dict.fromkeys(buffers):
        offsets[buffer], end = end, end + aligned(buffer.nbytes)
    return offsets, end
