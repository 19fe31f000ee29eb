"""The pass list."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from compiler.ir.graph import Graph
from compiler.ir.verify import verify
from compiler.passes.fold_constants import fold_constants
from compiler.passes.fold_scales import fold_scales
from compiler.passes.fuse_epilogues import fuse_epilogues
from compiler.passes.fuse_pointwise import fuse_pointwise
from compiler.passes.insert_copies import insert_copies
from compiler.passes.merge_duplicates import merge_duplicates
from compiler.passes.rewrite import Rule, rewrite
from compiler.passes.simplify_views import simplify_views
from compiler.passes.sink_views import sink_views


@dataclass(frozen=True)
class Pass:
    name: str
    level: int  # the lowest `opt_level` that runs it; a pass of level 0 is needed and cannot be disabled
    run: Callable[[Graph], tuple[Graph, int]]  # also gives how often it fired


def _local(rule: Rule, level: int) -> Pass:
    return Pass(rule.__name__, level, partial(rewrite, rule=rule))


def _global(run: Callable[[Graph], tuple[Graph, int]], level: int) -> Pass:
    return Pass(run.__name__, level, run)


PASSES = (
    _local(fold_constants, level=1),
    _local(simplify_views, level=1),
    _global(sink_views, level=2),
    _global(merge_duplicates, level=1),
    _local(fold_scales, level=2),
    _global(fuse_pointwise, level=1),
    _local(fuse_epilogues, level=2),
    _global(insert_copies, level=0),
)

# These two plan memory and leave the graph alone, so `codegen.plan` runs them.
PLANNING_LEVELS = {"write_in_place": 2, "reuse_memory": 1}
LEVELS = {entry.name: entry.level for entry in PASSES} | PLANNING_LEVELS
OPTIONAL = [name for name, level in LEVELS.items() if level > 0]


def run_passes(graph: Graph, enabled: Collection[str]) -> tuple[Graph, dict[str, int]]:
    counts = {}
    for entry in PASSES:
        if entry.name in enabled:
            result, counts[entry.name] = entry.run(graph)
            verify(result, graph)
            graph = result
    return graph, counts
