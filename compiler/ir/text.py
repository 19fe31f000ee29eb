"""Graphs as text for people."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass

from compiler.ir.graph import Graph, Op
from compiler.ir.ops import Constant, Input
from compiler.ir.program import Program


def op_text(part: object) -> str:
    if isinstance(part, Program):
        return f"<{' '.join(part.functions) or 'copy'}>"
    if isinstance(part, Constant | Input):
        return f"Input({part.name!r})" if isinstance(part, Input) else "Constant"
    if isinstance(part, Op) and is_dataclass(part):
        return f"{type(part).__name__}({', '.join(op_text(getattr(part, field.name)) for field in fields(part))})"
    return f"[{', '.join(map(op_text, part))}]" if isinstance(part, tuple) else str(part)


def graph_lines(graph: Graph) -> Iterator[str]:
    names = {node: f"%{number}" for number, node in enumerate(graph.nodes)}
    for node, name in names.items():
        origins = f"  # {', '.join(map(repr, node.origins))}" if node.origins else ""
        yield (
            " ".join([f"{name}: {node.type} = {op_text(node.op)}", *(names[source] for source in node.inputs)])
            + origins
        )
    yield f"return {', '.join(names[output] for output in graph.outputs)}"
