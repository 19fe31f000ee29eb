"""The driver that applies a local rule all over a graph, and the log of what a pass did."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from compiler.ir.graph import Graph, Node, joined_origins, reachable

Uses = Counter[Node]


@dataclass
class PassLog:
    fired: int = 0
    refusals: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)  # for each reason, the nodes' origins

    def refuse(self, node: Node, reason: str) -> None:
        self.refusals.setdefault(reason, []).append(node.origins)


@dataclass(frozen=True)
class Refusal:
    """The pattern is there, but the rule does not apply."""

    reason: str


Rule = Callable[[Node, Uses], Node | Refusal | None]


def rewrite(graph: Graph, log: PassLog, rule: Rule) -> Graph:
    """Apply `rule` to each node, inputs first, and to the nodes that it makes.

    A rule gives a node with the same value, or None. Nodes are never changed, so an intermediate that is read
    elsewhere is still computed whatever a rule does: `uses` only tells it whether a rewrite would repeat work.
    """
    uses = graph.uses.copy()
    current: dict[Node, Node] = {}
    pending = graph.nodes[::-1]
    waiting: dict[Node, Node] = {}
    while pending:
        node = pending.pop()
        if node in waiting:  # its replacement has now been rewritten in turn
            result = current[node] = current[waiting.pop(node)]
            uses[result] += uses[node] - 1
            continue
        updated = node.with_inputs(current[source] for source in node.inputs)
        uses[updated] = uses[node]
        replacement = rule(updated, uses)
        if isinstance(replacement, Refusal):
            log.refuse(updated, replacement.reason)
        if not isinstance(replacement, Node):
            current[node] = current[updated] = updated
            continue
        log.fired += 1
        made = reachable([replacement], known=lambda source: current.get(source) is source)
        for new in made:
            uses.update(set(new.inputs))
            if new.inputs:
                new.origins = joined_origins([new, node])
        uses[replacement] += 1
        _release(updated, uses)
        waiting[node] = replacement
        pending += [node, *made[::-1]]
    return graph.with_outputs(current[output] for output in graph.outputs)


def _release(dead: Node, uses: Uses) -> None:
    """Take a replaced node's reads off the counts, and those of the nodes that die with it."""
    pending = [dead]
    while pending:
        for source in set(pending.pop().inputs):
            uses[source] -= 1
            if uses[source] == 0:
                pending.append(source)
