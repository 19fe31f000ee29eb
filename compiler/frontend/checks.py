"""Refuses what the standard forbids, before a converter can trip over it."""

from collections.abc import Iterable, Sequence
from functools import cache

import onnx

from compiler.errors import ModelError
from compiler.ir.graph import HALVES, Node

_OPTIONAL = onnx.defs.OpSchema.FormalParameterOption.Optional
_KINDS = {"b": ("bool",), "i": ("int", "uint"), "u": ("int", "uint"), "f": ("float", "double", "bfloat")}


def require_text(names: Iterable[str | bytes]) -> None:
    """Protobuf gives bytes for a string that it cannot decode."""
    for name in names:
        if isinstance(name, bytes):
            raise ModelError(f"the name {name!r} is not UTF-8")


def check_node(node: onnx.NodeProto, operands: Sequence[Node | None], opset: int) -> None:
    context = onnx.checker.C.CheckerContext()
    context.ir_version, context.opset_imports = onnx.IR_VERSION, {node.domain: _checked_opset(node.op_type, opset)}
    onnx.checker.check_node(node, context)
    parameters = _parameters(node.op_type, opset)
    for position, operand in enumerate(operands):
        name, is_optional, kinds = parameters[min(position, len(parameters) - 1)]
        if operand is None and not is_optional:
            raise ModelError(f"its input {name!r} is missing")
        if operand and ("f" if operand.dtype in HALVES else operand.dtype.kind) not in kinds:
            raise ModelError(f"its input {name!r} cannot be {operand.dtype}")


@cache
def _checked_opset(op_type: str, opset: int) -> int:
    """The checker refuses a deprecated op, although its meaning is clear, so it gets a version that is not."""
    if not (onnx.defs.has(op_type, opset) and (schema := onnx.defs.get_schema(op_type, opset)).deprecated):
        return opset
    before: int = schema.since_version - 1
    return before if onnx.defs.has(op_type, before) else onnx.defs.onnx_opset_version()


@cache
def _parameters(op_type: str, opset: int) -> list[tuple[str, bool, set[str]]]:
    """Each one's name, whether it is optional, and NumPy's kinds of dtype that it takes in this opset or the newest.

    Only kinds, because exporters run ahead of the standard's lists of types.
    """
    parameters = []
    newest = {parameter.name: parameter.types for parameter in onnx.defs.get_schema(op_type).inputs}
    for parameter in onnx.defs.get_schema(op_type, opset).inputs:
        types = [name.removeprefix("tensor(") for name in (*parameter.types, *newest.get(parameter.name, ()))]
        kinds = {kind for kind, starts in _KINDS.items() if any(name.startswith(starts) for name in types)}
        parameters.append((parameter.name, parameter.option == _OPTIONAL, kinds))
    return parameters
