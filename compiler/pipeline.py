"""The stages in order: frontend, passes, planning, code generation."""

from collections.abc import Mapping

import onnx

from compiler.codegen.package import package
from compiler.codegen.plan import make_plan
from compiler.frontend.importer import import_model
from compiler.frontend.model_file import model_digest
from compiler.ir.graph import Array, TensorType
from compiler.options import Options
from compiler.passes import run_passes
from compiler.runtime.artifact import Artifact
from compiler.runtime.cache import cached
from compiler.target import find_target


def compile_artifact(
    model: onnx.ModelProto, types: Mapping[str, TensorType], known: Mapping[str, Array], options: Options
) -> Artifact:
    """For these input types, with the `known` inputs' values compiled in."""
    target, threads, enabled = find_target(options.target), options.threads, options.enabled_passes
    fixed = {name: array.tobytes().hex() for name, array in known.items()}

    def build() -> Artifact:
        graph, counts = import_model(model, types, known), {}
        for name, log, result in run_passes(graph, enabled):
            graph, counts[name] = result, log.fired
        return package(
            make_plan(graph, target, threads, enabled),
            target,
            threads,
            input_names=list(types),
            output_names=[output.name for output in model.graph.output],
            fixed_inputs=fixed,
            pass_counts=counts,
        )

    return cached(repr((model_digest(model), types, fixed, target, threads, options.precision, enabled)), build)
