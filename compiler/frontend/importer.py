"""Walks an ONNX graph and calls each node's converter."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

import onnx

import compiler.frontend.ops  # noqa: F401
from compiler.errors import ModelError, UnsupportedError
from compiler.frontend.registry import CONVERTERS, ValueNeededError
from compiler.frontend.tensors import tensor_array
from compiler.ir import build
from compiler.ir.graph import Array, Graph, Node, TensorType, reachable
from compiler.ir.ops import Input

OLDEST_OPSET = 7
_DEFAULT_DOMAINS = ("", "ai.onnx")
_signature = cache(inspect.signature)


def import_model(model: onnx.ModelProto, types: Mapping[str, TensorType], known: Mapping[str, Array]) -> Graph:
    """`types` has every input, in order. Those in `known` are compiled in as constants."""
    inputs = {name: build.apply(Input(name, tensor)) for name, tensor in types.items()}
    values = inputs | {name: build.constant(array) for name, array in known.items()}
    outputs = _Importer(model).import_graph(model.graph, values)
    return Graph(tuple(inputs.values()), tuple(outputs))


class _Importer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._opset = max(
            (entry.version for entry in model.opset_import if entry.domain in _DEFAULT_DOMAINS), default=0
        )
        self._checker = onnx.checker.C.CheckerContext()
        self._checker.ir_version = onnx.IR_VERSION
        self._checker.opset_imports = dict.fromkeys(_DEFAULT_DOMAINS, self._opset)
        self._named: set[Node] = set()

    def import_graph(self, graph: onnx.GraphProto, values: dict[str, Node]) -> list[Node]:
        weights = {tensor.name: tensor for tensor in graph.initializer}

        def look_up(name: str) -> Node:
            if name not in values:
                if name not in weights:
                    raise ModelError(f"nothing in the model produces {name!r}")
                values[name] = build.constant(tensor_array(weights[name]))
            return values[name]

        for node in live_nodes(graph.node, [output.name for output in graph.output]):
            results = self._convert(node, [look_up(name) if name else None for name in node.input])
            values.update(zip(node.output, results, strict=False))
        return [look_up(output.name) for output in graph.output]

    def _convert(self, node: onnx.NodeProto, operands: list[Node | None]) -> Sequence[Node]:
        name = node.name or node.output[0]
        where = f"node {name!r} ({node.op_type})"
        try:
            results = self._call_converter(node, operands)
        except (UnsupportedError, MemoryError) as error:
            raise UnsupportedError(f"{where}: {error}") from None
        except ValueNeededError as needed:
            needed.node = where
            raise
        except (ValueError, IndexError, onnx.checker.ValidationError) as error:
            raise ModelError(f"{where}: {str(error).splitlines()[0]}") from error
        for made in reachable(results, known=self._named.__contains__):
            self._named.add(made)
            if made.inputs:
                made.origins = (name,)
        return results

    def _call_converter(self, node: onnx.NodeProto, operands: list[Node | None]) -> Sequence[Node]:
        if node.domain not in _DEFAULT_DOMAINS:
            raise UnsupportedError(f"the domain {node.domain!r} is not supported")
        if node.op_type not in CONVERTERS:
            raise UnsupportedError("the op is not supported")
        if not OLDEST_OPSET <= self._opset <= onnx.defs.onnx_opset_version():
            raise UnsupportedError(f"opset {self._opset} is outside {OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}")
        onnx.checker.check_node(node, self._checker)
        converter = CONVERTERS[node.op_type]
        parameters = _signature(converter).parameters
        keywords = {attribute.name: _attribute_value(attribute) for attribute in node.attribute}
        for keyword in keywords:
            if keyword not in parameters or parameters[keyword].kind is not inspect.Parameter.KEYWORD_ONLY:
                raise UnsupportedError(f"the attribute {keyword!r} is not supported")
        context = {"opset": self._opset, "outputs": len(node.output)}
        keywords |= {key: value for key, value in context.items() if key in parameters}
        result = converter(*operands, **keywords)
        results = [result] if isinstance(result, Node) else result
        if extra := [name for name in node.output[len(results) :] if name]:
            raise UnsupportedError(f"the output {extra[0]!r} is not supported")
        return results


def _attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return tensor_array(value)
    return value.decode() if isinstance(value, bytes) else value


def live_nodes(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[onnx.NodeProto]:
    """Dead code goes first, so that an op which no output needs is never refused. The rest is sorted."""
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, position) != position:
                raise ModelError(f"two nodes produce {name!r}")
    needs: dict[int, list[int]] = {}
    pending = [producers[name] for name in outputs if name in producers]
    while pending:
        position = pending.pop()
        if position not in needs:
            needs[position] = [producers[name] for name in nodes[position].input if name in producers]
            pending += needs[position]
    try:
        return [nodes[position] for position in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        raise ModelError(f"the graph has a cycle through {nodes[error.args[1][0]].output[0]!r}") from None
