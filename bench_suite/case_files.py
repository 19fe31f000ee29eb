"""The slow part of building a case, apart so that a cached case imports neither onnx nor ONNX Runtime."""

import contextlib
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import xxhash
from numpy.typing import NDArray

from bench_suite.errors import SuiteError
from bench_suite.inputs import Arrays, check_given_shapes, generate_inputs, read_given_inputs, second_inputs
from bench_suite.onnx_files import load_model, save_model, walk_messages
from bench_suite.random_outputs import DRAWS, Spread, find_spreads
from bench_suite.reference import reference_outputs
from bench_suite.shapes import bind_dims, check_signature
from bench_suite.skeleton import fill_weights, read_skeleton
from bench_suite.sources import Source
from bench_suite.suites import Row
from bench_suite.variants import write_variant

_RANDOM_OPS = ("Random", "Bernoulli", "Multinomial", "Sampling")  # a part of the op's name


@dataclass(frozen=True)
class ReferenceRun:
    input_sets: list[Arrays]
    references: list[Arrays]
    output_names: list[str]
    spreads: list[dict[int, Spread]]
    generated: str  # a checksum of the input sets, and of the weights if they are seeded


def write_model_and_run(row: Row, source: Source, destination: Path) -> ReferenceRun:
    """Write the row's model with its weights filled and its dims bound, and run it on each input set."""
    model = read_skeleton(source.path) if source.is_skeleton else load_model(source.path)
    check_signature(model.graph)
    given = [read_given_inputs(Path(file), model.graph) for file in row.inputs]
    bind_dims(model.graph, row.batch, row.dims, [array.shape for array in given[0]] if given else [])
    check_given_shapes(given, model.graph)
    input_sets = given or generate_inputs(model.graph)
    second = second_inputs(given[0], model.graph) if len(given) == 1 else None
    draws, drawn = DRAWS if _may_draw(model) else 1, _drawn_outputs(model.graph)
    output_names = [output.name for output in model.graph.output]
    generated = xxhash.xxh3_128()
    if source.is_skeleton:
        fill_weights(model)
        # Before any conversion, as quantising runs the model, and so gives other bytes on another CPU.
        for tensor in model.graph.initializer:
            generated.update(tensor.raw_data)
        write_variant(model, row.precision, input_sets, destination)
    else:
        save_model(model, destination)
    del model  # ONNX Runtime is about to load its own copy of the weights.
    outputs = reference_outputs(destination, input_sets * draws)
    if second:
        with contextlib.suppress(SuiteError):  # the user's own set is enough
            more = reference_outputs(destination, [second] * draws)
            if all(map(_is_alike, more[0], outputs[0])):
                input_sets = [*input_sets, second]
                outputs = [each for pair in zip(outputs, more, strict=True) for each in pair]
    runs = [outputs[index :: len(input_sets)] for index in range(len(input_sets))]
    for array in chain(*input_sets):
        generated.update(array.tobytes())
    spreads = find_spreads(runs, drawn)
    return ReferenceRun(input_sets, [run[0] for run in runs], output_names, spreads, generated.hexdigest())


def _may_draw(model: onnx.ModelProto) -> bool:
    ops = {message.op_type for message in walk_messages(model) if isinstance(message, onnx.NodeProto)}
    return any(word in op for op in ops for word in (*_RANDOM_OPS, "Dropout"))  # it draws only in training mode


def _drawn_outputs(graph: onnx.GraphProto) -> list[int]:
    drawn: set[str] = set()
    for node in graph.node:
        reads_a_draw = node.op_type not in ("Shape", "Size") and not drawn.isdisjoint(node.input)
        if reads_a_draw or any(word in node.op_type for word in _RANDOM_OPS):
            drawn.update(filter(None, node.output))
    return [index for index, output in enumerate(graph.output) if output.name in drawn]


def _is_alike(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return one.shape == other.shape and bool(np.isfinite(one).sum() == np.isfinite(other).sum())
