"""What a pass did, and what it declined to do."""

from dataclasses import dataclass, field

from compiler.ir.graph import Node


@dataclass
class PassLog:
    fired: int = 0
    refusals: list[tuple[tuple[str, ...], str]] = field(default_factory=list)  # ONNX nodes, and the reason

    def refuse(self, node: Node, reason: str) -> None:
        self.refusals.append((node.origins, reason))
