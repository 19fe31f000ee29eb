"""Rewrites integer ops so that ONNX Runtime sums them exactly on every CPU.

Without VNNI it multiplies unsigned by signed bytes with an instruction that saturates. Adding 128 to the signed operand
and to its zero point leaves the result as it is, and leads to the exact kernel for two unsigned operands.
"""

from collections.abc import Iterable, Iterator, Mapping
from uuid import uuid4

import onnx
import onnx.inliner
from onnx import TensorProto, helper

from bench_suite.errors import SuiteError

# Among each op's inputs: the zero point of the data, if it has one, and each weight with its zero point.
_INPUTS: dict[str, tuple[int | None, list[tuple[int, int]]]] = {
    "ConvInteger": (2, [(1, 3)]),
    "MatMulInteger": (2, [(1, 3)]),
    "QLinearConv": (2, [(3, 5)]),
    "QLinearMatMul": (2, [(3, 5)]),
    "DynamicQuantizeLSTM": (None, [(1, 9), (2, 11)]),
    "DynamicQuantizeMatMul": (None, [(1, 3)]),
    "MatMulIntegerToFloat": (4, [(1, 5)]),
    "QAttention": (6, [(1, 7)]),
    "QGemm": (2, [(3, 5)]),
}


def with_unsigned_weights(model: onnx.ModelProto) -> onnx.ModelProto | None:
    """None if the model has no such op. External data need not be loaded."""
    if any(_has_integer_ops(function.node) for function in model.functions):
        model = onnx.inliner.inline_local_functions(model)  # each call may bring other types
    if not _has_integer_ops(model.graph.node):
        return None
    typed = onnx.shape_inference.infer_shapes(model)
    _shift_weights(typed.graph, {})
    # Only the types were wanted. ONNX Runtime works shapes out for itself, and would refuse any that it disagrees with.
    del typed.graph.value_info[:], typed.graph.output[:]
    typed.graph.value_info.extend(model.graph.value_info)
    typed.graph.output.extend(model.graph.output)
    return typed


def _subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def _has_integer_ops(nodes: Iterable[onnx.NodeProto]) -> bool:
    return any(
        node.op_type in _INPUTS or any(_has_integer_ops(graph.node) for graph in _subgraphs(node)) for node in nodes
    )


def _shift_weights(graph: onnx.GraphProto, outer_types: Mapping[str, int]) -> None:
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {**outer_types, **{value.name: value.type.tensor_type.elem_type for value in values}}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    nodes: list[onnx.NodeProto] = []
    for node in graph.node:
        for subgraph in _subgraphs(node):
            _shift_weights(subgraph, types)
        for operand, zero in _signed_operands(node, types):
            node.input.extend([""] * (zero + 1 - len(node.input)))
            for at in operand, zero:
                nodes += _plus_128(node.input[at])
                node.input[at] = nodes[-1].output[0]
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)


def _signed_operands(node: onnx.NodeProto, types: Mapping[str, int]) -> list[tuple[int, int]]:
    """Those that meet an unsigned one, each with its zero point. Two signed operands already take an exact kernel."""

    def element_type(*positions: int | None) -> int | None:
        names = (name for at, name in enumerate(node.input) if at in positions)
        return next(filter(None, map(types.get, names)), None)

    data_zero, pairs = _INPUTS.get(node.op_type, (None, []))
    if data_zero and element_type(0, data_zero) == TensorProto.INT8:
        return [(0, data_zero)] if element_type(*pairs[0]) == TensorProto.UINT8 else []
    if any(element_type(*pair) is None for pair in pairs):
        raise SuiteError(f"the model doesn't say whether the weights of {node.op_type} {node.name!r} are signed")
    return [pair for pair in pairs if element_type(*pair) == TensorProto.INT8]


def _plus_128(signed: str) -> list[onnx.NodeProto]:
    """The last node gives the result. A zero point that is left out is 0."""
    offset, wide, shifted, result = (uuid4().hex for _ in range(4))
    nodes = [helper.make_node("Constant", [], [offset], value=helper.make_tensor("", TensorProto.INT32, [], [128]))]
    if signed:
        nodes.append(helper.make_node("Cast", [signed], [wide], to=TensorProto.INT32))
        nodes.append(helper.make_node("Add", [wide, offset], [shifted]))
    return [*nodes, helper.make_node("Cast", nodes[-1].output, [result], to=TensorProto.UINT8)]
