"""Walks an ONNX graph and calls each node's converter. Functions are inlined, and so is the taken branch of an `If`."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import onnx

from compiler.errors import CompilerError, ModelError, UnsupportedError
from compiler.frontend.convert import convert_node, require_text
from compiler.frontend.functions import bind_attributes, called, inlined_size, is_standard, opset_of, standard_function
from compiler.frontend.order import live_nodes
from compiler.frontend.registry import CONVERTERS, ValueNeededError, scalar_of
from compiler.frontend.tensors import tensor_array
from compiler.ir import build
from compiler.ir.graph import Array, Graph, Node, ShapeError, TensorType, reachable
from compiler.ir.ops import Input

OLDEST_OPSET = 7
_DEEPEST_NESTING = 32  # of functions and branches
_MOST_NODES = 500_000  # once functions are inlined
_ONNX_ERRORS = onnx.checker.ValidationError, onnx.shape_inference.InferenceError

Operands = Sequence[Node | None]


def import_model(
    model: onnx.ModelProto,
    types: Mapping[str, TensorType],
    known: Mapping[str, Array],
    weights: Mapping[int, memoryview] = {},
) -> Graph:
    """`types` has every input, in order. Those in `known` are compiled in as constants. For `weights`, see `Model`."""
    inputs = {name: build.apply(Input(name, tensor)) for name, tensor in types.items()}
    values: dict[str, Any] = inputs | {name: build.constant(array) for name, array in known.items()}
    outputs = _Importer(model).import_graph(
        model.graph, _Scope(ChainMap(values), opset_of(model.opset_import)), weights
    )
    return Graph(tuple(inputs.values()), tuple(outputs))


@dataclass(frozen=True)
class _Scope:
    values: ChainMap[str, Node | partial[Array] | None]  # None for an optional input that a call leaves out
    opset: int
    attributes: Mapping[str, onnx.AttributeProto] = field(default_factory=dict)  # of the call that we are inside
    prefix: str = ""
    standard_op: str | None = None  # the node whose standard definition we are inside
    depth: int = 0

    def optional(self, name: str) -> Node | None:
        if not name:
            return None
        if name not in self.values:
            raise ModelError(f"nothing in the model produces {name!r}")
        value = self.values[name]
        if isinstance(value, partial):  # converted on first use, so that unused weights cost nothing
            value = self.values[name] = build.constant(value())
        return value


class _Importer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = {
            (function.domain, function.name, function.overload): function for function in model.functions
        }
        self._named: set[Node] = set()
        self._converted = 0
        _require_few(inlined_size(model.graph.node, self._functions, _DEEPEST_NESTING))

    def import_graph(self, graph: onnx.GraphProto, scope: _Scope, weights: Mapping[int, memoryview]) -> list[Node]:
        if graph.sparse_initializer:
            raise UnsupportedError("sparse tensors are not supported")
        defaults = {
            tensor.name: partial(tensor_array, tensor, weights.get(at)) for at, tensor in enumerate(graph.initializer)
        }
        scope.values.maps[0] = defaults | dict(scope.values.maps[0])  # an input overrides its initializer
        return self._import_nodes(graph.node, [output.name for output in graph.output], scope)

    def _import_nodes(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], scope: _Scope) -> list[Node]:
        if scope.depth > _DEEPEST_NESTING:
            raise UnsupportedError(f"functions and branches nest more than {_DEEPEST_NESTING} deep")
        for node in live_nodes(nodes, outputs):
            operands = [scope.optional(name) for name in node.input]
            scope.values.update(zip(node.output, self._import_node(node, operands, scope), strict=False))
        results = [result for name in outputs if (result := scope.optional(name))]
        if len(results) < len(outputs):
            raise ModelError("an output has no name")
        return results

    def _import_node(self, node: onnx.NodeProto, operands: Operands, scope: _Scope) -> Sequence[Node]:
        require_text([node.name, node.op_type, node.domain, *node.output])
        name = scope.standard_op or scope.prefix + (node.name or next(filter(None, node.output)))
        where = f"node {name!r} ({node.op_type})" if scope.standard_op is None else f"in its {node.op_type}"
        try:
            self._converted += 1
            _require_few(self._converted)  # with those of branches and of the standard's functions
            results = self._dispatch(bind_attributes(node, scope.attributes), operands, scope, name)
            if extra := [output for output in node.output[len(results) :] if output]:
                raise UnsupportedError(f"the output {extra[0]!r} is not supported")
        except (UnsupportedError, MemoryError) as error:
            raise UnsupportedError(_located(where, error)) from None
        except ValueNeededError as needed:
            needed.node = where
            raise
        except KeyError as error:  # converters look modes up in tables
            raise ModelError(f"{where}: {error} is not a valid choice") from error
        except (ModelError, ShapeError, *_ONNX_ERRORS) as error:
            raise ModelError(_located(where, error)) from error
        except (ValueError, LookupError, ArithmeticError) as error:
            types = ", ".join(str(operand.type) for operand in operands if operand)
            raise ModelError(f"{where}: its attributes and inputs ({types}) do not fit together: {error}") from error
        for made in reachable(results, known=self._named.__contains__):
            self._named.add(made)
            if made.inputs:
                made.origins = (name,)
        return results

    def _dispatch(self, node: onnx.NodeProto, operands: Operands, scope: _Scope, name: str) -> Sequence[Node]:
        inner = replace(scope, values=scope.values.new_child(), depth=scope.depth + 1)
        if function := self._functions.get(called(node)):
            return self._inline(function, function.attribute_proto, node, operands, replace(inner, prefix=f"{name}/"))
        if not is_standard(node.domain):
            raise UnsupportedError(f"the domain {node.domain!r} is not supported")
        if not OLDEST_OPSET <= scope.opset <= onnx.defs.onnx_opset_version() and not _is_unchanged(node, scope.opset):
            raise UnsupportedError(f"opset {scope.opset} is outside {OLDEST_OPSET} to {onnx.defs.onnx_opset_version()}")
        if node.op_type == "If" and operands and (condition := operands[0]):
            branch = onnx.helper.get_node_attr_value(node, "then_branch" if scalar_of(condition) else "else_branch")
            if not isinstance(branch, onnx.GraphProto):
                raise ModelError("its branch is not a graph")
            return self.import_graph(branch, inner, weights={})
        if node.op_type in CONVERTERS:
            return convert_node(node, operands, scope.opset)
        function, defaults = standard_function(node, operands, scope.opset)
        return self._inline(function, defaults, node, operands, replace(inner, standard_op=name))

    def _inline(
        self,
        function: onnx.FunctionProto,
        defaults: Iterable[onnx.AttributeProto],
        call: onnx.NodeProto,
        operands: Operands,
        scope: _Scope,
    ) -> list[Node]:
        arguments: dict[str, Any] = dict.fromkeys(function.input) | dict(zip(function.input, operands, strict=False))
        attributes = {attribute.name: attribute for attribute in (*defaults, *call.attribute)}
        inner = replace(
            scope,
            values=ChainMap(arguments),
            attributes=attributes,
            opset=opset_of(function.opset_import) or scope.opset,
        )
        wanted = [name for name, given in zip(function.output, call.output, strict=False) if given]
        results = dict(zip(wanted, self._import_nodes(function.node, wanted, inner), strict=True))
        # An output that the call leaves out still holds its position.
        return [results.get(name, results[wanted[0]]) for name in function.output[: len(call.output)]]


def _located(where: str, error: Exception) -> str:
    """A node inside a function has the calls around it in its name, so they are not named again."""
    message = str(error) if isinstance(error, CompilerError) else str(error).partition("\n")[0]
    return message if message.startswith("node ") else f"{where}: {message}"


def _require_few(nodes: int) -> None:
    if nodes > _MOST_NODES:
        raise UnsupportedError(f"the model has more than {_MOST_NODES:,} nodes once its functions are inlined")


def _is_unchanged(node: onnx.NodeProto, opset: int) -> bool:
    """Whether the op meant the same in an older opset as in the oldest supported one."""
    if not (0 < opset < OLDEST_OPSET and onnx.defs.has(node.op_type, opset)):
        return False
    return bool(onnx.defs.get_schema(node.op_type, OLDEST_OPSET).since_version <= opset)
