"""The pass list."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from compiler.ir.graph import Graph
from compiler.ir.verify import verify
from compiler.passes.combine_parallel import batch_matmul_policy, combine_parallel, conv_policy, dense_policy
from compiler.passes.drop_unread import drop_unread
from compiler.passes.fold_constants import fold_constants
from compiler.passes.fold_quantisation import fold_quantisation
from compiler.passes.fold_scales import fold_scales
from compiler.passes.fuse_attention import fuse_attention
from compiler.passes.fuse_concat import fuse_concat, push_into_concat
from compiler.passes.fuse_epilogues import fuse_epilogues
from compiler.passes.fuse_pointwise import fuse_pointwise
from compiler.passes.fuse_prologues import fuse_prologues
from compiler.passes.keep_halves import keep_halves
from compiler.passes.merge_duplicates import merge_duplicates
from compiler.passes.rewrite import PassLog, Rule, rewrite
from compiler.passes.simplify_views import simplify_views
from compiler.passes.sink_views import sink_views
from compiler.passes.split_samples import split_samples
from compiler.passes.swap_pools import swap_pools
from compiler.progress import PROGRESS


@dataclass(frozen=True)
class Pass:
    name: str
    level: int  # the lowest `opt_level` that runs it
    run: Callable[[Graph, PassLog], Graph]


def _rule(rule: Rule, level: int) -> Pass:
    return Pass(rule.__name__, level, partial(rewrite, rule=rule))


PASSES = (
    _rule(simplify_views, level=1),
    # These two must see the weights as they are stored, before folding makes them float32.
    _rule(keep_halves, level=1),
    _rule(fold_quantisation, level=1),
    _rule(fold_constants, level=1),
    Pass("sink_views", 2, sink_views),
    Pass("merge_duplicates", 1, merge_duplicates),
    Pass("drop_unread", 2, drop_unread),
    _rule(swap_pools, level=3),
    _rule(push_into_concat, level=2),
    _rule(fold_scales, level=2),
    Pass("combine_parallel_conv", 3, partial(combine_parallel, policy=conv_policy)),
    Pass("combine_parallel_dense", 3, partial(combine_parallel, policy=dense_policy)),
    Pass("combine_parallel_batch_matmul", 3, partial(combine_parallel, policy=batch_matmul_policy)),
    Pass("fuse_pointwise", 1, fuse_pointwise),
    _rule(fuse_attention, level=2),
    _rule(fuse_epilogues, level=2),
    _rule(fuse_concat, level=2),
    _rule(fuse_prologues, level=2),
    Pass("split_samples", 3, split_samples),
)

# These leave the graph alone and shape its kernels and memory, so `codegen.plan` applies them.
PLANNING_LEVELS = {
    "write_in_place": 2,
    "winograd": 3,
    "pair_products": 3,
    "strassen": 3,
    "vectorise_copies": 1,
    "reuse_memory": 1,
}
LEVELS = {entry.name: entry.level for entry in PASSES} | PLANNING_LEVELS
OPTIONAL = list(LEVELS)


def run_passes(graph: Graph, passes: Iterable[Pass]) -> Iterator[tuple[str, PassLog, Graph]]:
    """Gives each pass's name, log and result in turn."""
    for entry in passes:
        PROGRESS.debug("pass %s", entry.name)
        log = PassLog()
        result = entry.run(graph, log)
        if log.fired:
            verify(result, graph)
        graph = result
        yield entry.name, log, graph
