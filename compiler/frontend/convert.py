"""Checks a node against the standard, and calls its converter with attributes as keywords and halves widened."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import onnx

import compiler.frontend.ops  # noqa: F401 (registers the converters)
from compiler.errors import ModelError, UnsupportedError
from compiler.frontend.registry import CONVERTERS, TAKE_HALVES, keywords_of
from compiler.frontend.tensors import tensor_array
from compiler.ir import build
from compiler.ir.graph import FLOAT32, HALVES, Node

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


def convert_node(node: onnx.NodeProto, operands: Sequence[Node | None], opset: int) -> Sequence[Node]:
    check_node(node, operands, opset)
    converter = CONVERTERS[node.op_type]
    parameters = keywords_of(converter)
    for attribute in node.attribute:
        if attribute.name not in parameters:
            raise UnsupportedError(f"the attribute {attribute.name!r} is not supported")
    keywords = {attribute.name: _attribute_value(attribute) for attribute in node.attribute}
    keywords |= {
        key: value for key, value in {"opset": opset, "outputs": len(node.output)}.items() if key in parameters
    }
    first_float = next((x.dtype for x in operands if x and (x.dtype.kind == "f" or x.dtype in HALVES)), FLOAT32)
    widens = node.op_type not in TAKE_HALVES
    result = converter(*(build.widen(x) if x and widens else x for x in operands), **keywords)
    results = [result] if isinstance(result, Node) else result
    narrows = widens and first_float in HALVES
    return [build.narrow(x, first_float) if narrows and x.dtype == FLOAT32 else x for x in results]


def _attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return tensor_array(value)
    if attribute.type == onnx.AttributeProto.STRINGS:
        return [text.decode() for text in value]
    return value.decode() if isinstance(value, bytes) else value
