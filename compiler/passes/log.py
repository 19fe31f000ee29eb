"""What a pass did, and what it declined to do."""

from dataclasses import dataclass, field

from compiler.ir.graph import Node


@dataclass
class PassLog:
    fired: int = 0
    refusals: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)  # for each reason, the nodes' origins

    def refuse(self, node: Node, reason: str) -> None:
        self.refusals.setdefault(reason, []).append(node.origins)
