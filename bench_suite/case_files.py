"""The slow part of building a case, apart so that a cached case imports neither onnx nor ONNX Runtime."""

from dataclasses import dataclass
from pathlib import Path

from bench_suite.inputs import Arrays, complete_given_inputs, generate_inputs, read_given_inputs
from bench_suite.onnx_files import load_model, save_model
from bench_suite.reference import reference_outputs
from bench_suite.shapes import bind_dims, check_signature
from bench_suite.skeleton import fill_weights, read_skeleton
from bench_suite.sources import Source
from bench_suite.suites import Row
from bench_suite.variants import write_variant


@dataclass(frozen=True)
class ReferenceRun:
    input_sets: list[Arrays]
    references: list[Arrays]
    output_names: list[str]


def write_model_and_run(row: Row, source: Source, destination: Path) -> ReferenceRun:
    """Write the row's model with its weights filled and its dims bound, and run it on each input set."""
    model = read_skeleton(source.path) if source.is_skeleton else load_model(source.path)
    check_signature(model.graph)
    given = [read_given_inputs(Path(file), model.graph) for file in row.inputs]
    bind_dims(model.graph, row.batch, row.dims, [array.shape for array in given[0]] if given else [])
    input_sets = complete_given_inputs(given, model.graph) if given else generate_inputs(model.graph)
    output_names = [output.name for output in model.graph.output]
    if source.is_skeleton:
        fill_weights(model)
        write_variant(model, row.precision, input_sets, destination)
    else:
        save_model(model, destination)
    del model  # ONNX Runtime is about to load its own copy of the weights.
    return ReferenceRun(input_sets, reference_outputs(destination, input_sets), output_names)
