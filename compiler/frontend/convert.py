"""Calls a node's converter, with its attributes as keywords and its halves widened."""

from collections.abc import Sequence
from typing import Any

import onnx

import compiler.frontend.ops  # noqa: F401 (registers the converters)
from compiler.errors import UnsupportedError
from compiler.frontend.checks import check_node
from compiler.frontend.registry import CONVERTERS, TAKE_HALVES, keywords_of
from compiler.frontend.tensors import tensor_array
from compiler.ir import build
from compiler.ir.graph import FLOAT32, HALVES, Node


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
