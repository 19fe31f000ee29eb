"""Turn the exporter's metadata into node names, then remove it: its stack traces hold local paths."""

import ast
from collections import Counter

import onnx

from bench_suite.onnx_files import walk_messages

SCOPES_KEY = "pkg.torch.onnx.name_scopes"
NO_SCOPE = "_empty_nn_module_stack_from_metadata_hook"


def name_nodes_by_scope(graph: onnx.GraphProto) -> None:
    """Name each node after its module, as in `Mixed_5b/branch1x1/conv/Conv`, because reports name kernels by node."""
    weights = {tensor.name for tensor in graph.initializer}
    consumer_scopes: dict[str, str] = {}
    scopes = []
    for node in reversed(graph.node):
        scope = _weight_scope(node, weights) or _recorded_scope(node)
        if scope is None:  # The exporter's optimiser made this node.
            scope = consumer_scopes.get(node.output[0], "")
        consumer_scopes.update(dict.fromkeys(node.input, scope))
        scopes.append(scope)

    uses: Counter[str] = Counter()
    for node, scope in zip(graph.node, reversed(scopes), strict=True):
        name = f"{scope.replace('.', '/')}/{node.op_type}".removeprefix("/")
        node.name = f"{name}_{uses[name]}" if uses[name] else name
        uses[name] += 1


def remove_metadata(model: onnx.ModelProto) -> None:
    for message in walk_messages(model):
        for field in {"metadata_props", "doc_string"}.intersection(message.DESCRIPTOR.fields_by_name):
            message.ClearField(field)


def _weight_scope(node: onnx.NodeProto, weights: set[str]) -> str | None:
    """A conv that has absorbed its batch norm is recorded under the norm's scope, but keeps its own weight."""
    return next(
        (name.removesuffix(".weight") for name in node.input if name in weights and name.endswith(".weight")), None
    )


def _recorded_scope(node: onnx.NodeProto) -> str | None:
    for entry in node.metadata_props:
        if entry.key == SCOPES_KEY:
            # The modules from the outermost in, and then the traced op.
            modules: list[str] = ast.literal_eval(entry.value)[:-1]
            return modules[-1] if modules and modules[-1] != NO_SCOPE else ""
    return None
