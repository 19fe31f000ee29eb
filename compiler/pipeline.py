"""The stages in order: frontend, passes, code generation."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from compiler.codegen.plan import build_artifact
from compiler.frontend.importer import import_model
from compiler.frontend.model_file import model_digest
from compiler.ir.graph import Array, TensorType
from compiler.kernels.select import Selector
from compiler.options import Options
from compiler.passes import run_passes
from compiler.runtime.artifact import Artifact
from compiler.runtime.cache import cached
from compiler.target import find_target


def compile_artifact(
    model: onnx.ModelProto, types: Mapping[str, TensorType], known: Mapping[str, Array], options: Options
) -> Artifact:
    """For these input types, with the `known` inputs' values compiled in."""
    selector = Selector(find_target(options.target), options.threads)
    fixed = {name: array.tobytes().hex() for name, array in known.items()}

    def build() -> Artifact:
        graph, counts = run_passes(import_model(model, types, known), options.enabled_passes)
        names = list(types), [output.name for output in model.graph.output]
        artifact = build_artifact(graph, names, selector, options.enabled_passes, counts)
        return replace(artifact, manifest=artifact.manifest.model_copy(update={"fixed_inputs": fixed}))

    return cached(repr((model_digest(model), types, fixed, selector, options.precision, options.enabled_passes)), build)
