"""ONNX functions: a model's own, and the standard's definitions of ops in terms of simpler ones."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import onnx

from compiler.errors import UnsupportedError
from compiler.frontend.convert import check_node
from compiler.ir.graph import Node


def is_standard(domain: str) -> bool:
    return domain in ("", "ai.onnx")


def opset_of(imports: Iterable[onnx.OperatorSetIdProto]) -> int:
    return max((entry.version for entry in imports if is_standard(entry.domain)), default=0)


FunctionKey = tuple[str, str, str]


def inlined_size(
    nodes: Iterable[onnx.NodeProto], functions: Mapping[FunctionKey, onnx.FunctionProto], deepest: int
) -> int:
    """The nodes once a model's own functions are inlined, without doing that. Branches count as one."""

    @cache
    def size_of(key: FunctionKey, depth: int) -> int:
        body = functions[key].node if key in functions and depth < deepest else ()
        return 1 + sum(size_of(called(node), depth + 1) for node in body)

    return sum(size_of(called(node), 0) for node in nodes)


def called(node: onnx.NodeProto) -> FunctionKey:
    return node.domain, node.op_type, node.overload


def bind_attributes(node: onnx.NodeProto, given: Mapping[str, onnx.AttributeProto]) -> onnx.NodeProto:
    """Inside a function, an attribute may stand for one of the call's. If the call has none, it is left out."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    bound = onnx.NodeProto()
    bound.CopyFrom(node)
    del bound.attribute[:]
    for attribute in node.attribute:
        if (value := given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute) is not None:
            bound.attribute.append(value)
            bound.attribute[-1].name = attribute.name
    return bound


def standard_function(
    node: onnx.NodeProto, operands: Sequence[Node | None], opset: int
) -> tuple[onnx.FunctionProto, list[onnx.AttributeProto]]:
    """The definition of an op that has no converter, and its attributes' defaults."""
    schema = onnx.defs.get_schema(node.op_type, opset) if onnx.defs.has(node.op_type, opset) else None
    if schema is None or not (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
        raise UnsupportedError("the op is not supported")
    check_node(node, operands, opset)
    defaults = [attribute.default_value for attribute in schema.attributes.values() if attribute.default_value.name]
    # A definition names the opset that it is written in, so any version of it will do.
    if schema.has_function:  # type: ignore[attr-defined]
        definition = schema.get_function_with_opset_version(max(schema.function_opset_versions))  # type: ignore[attr-defined]
    else:
        types = [_type_proto(operand).SerializeToString() for operand in operands]
        version = max(schema.context_dependent_function_opset_versions)  # type: ignore[attr-defined]
        definition = schema.get_context_dependent_function_with_opset_version(version, node.SerializeToString(), types)  # type: ignore[attr-defined]
    function = onnx.FunctionProto.FromString(definition)
    if not function.node:
        raise UnsupportedError("the op is not supported with these attributes and types")
    return function, defaults


def _type_proto(operand: Node | None) -> onnx.TypeProto:
    if operand is None:
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(operand.dtype), operand.shape)
