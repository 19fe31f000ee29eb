"""Check that the zoo's seeded weights make a fair accuracy test.

`python -m tests.acceptance.verdicts.zoo_health [NAME…]`.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import onnx
import typer

from bench_suite.accuracy import TOLERANCES, output_error
from bench_suite.cases import Case, build_case, read_arrays
from bench_suite.inputs import Arrays
from bench_suite.reference import name_inputs, open_session
from bench_suite.skeleton import read_skeleton, stripped_tensors
from bench_suite.sources import locate_source, zoo_names
from bench_suite.suites import ZOO_PREFIX, Row

TOLERANCE = TOLERANCES["fp32"]
# A layer is broken as if its kernel had lost one vector lane: one weight in this many is zero.
LANES = 16
CONTRACTIONS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


@dataclass(frozen=True)
class Health:
    between_inputs: float
    between_optimisations: float
    layer_rms: list[float]
    denormals: int
    broken_layers: dict[str, float]

    def faults(self) -> list[str]:
        checks = {
            "outputs barely depend on the input": self.between_inputs > 50 * TOLERANCE,
            "rounding errors grow": self.between_optimisations < TOLERANCE / 10,
            "activations fade, explode or aren't finite": all(0.01 < rms < 100 for rms in self.layer_rms),
            "activations hold denormals": self.denormals == 0,
        }
        checks |= {f"breaking {layer} goes unseen": error > TOLERANCE for layer, error in self.broken_layers.items()}
        return [fault for fault, passed in checks.items() if not passed]


def measure_health(name: str) -> Health:
    row = Row(name=name, source=ZOO_PREFIX + name)
    case = build_case(row)
    inputs = read_arrays(case.inputs[0])
    first, second = (read_arrays(path) for path in case.references[:2])
    optimised = open_session(case.model, optimise=True)
    between_optimisations = worst_error(optimised.run(None, name_inputs(optimised, inputs)), first)
    layer_rms, denormals = inspect_activations(case, inputs)
    weights = {tensor.name for tensor in stripped_tensors(read_skeleton(locate_source(row).path))}
    between_inputs = min(map(output_error, second, first))
    return Health(between_inputs, between_optimisations, layer_rms, denormals, break_layers(case, weights, inputs))


def worst_error(outputs: Arrays, references: Arrays) -> float:
    return max(map(output_error, outputs, references))


def inspect_activations(case: Case, inputs: Arrays) -> tuple[list[float], int]:
    """The RMS of each conv's and matmul's output, and the number of denormals in all activations."""
    model = onnx.load(case.model)
    producers = {output: node.op_type for node in model.graph.node for output in node.output if output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in producers if name not in case.output_names)
    session = open_session(model)
    activations = dict(zip(producers, session.run(list(producers), name_inputs(session, inputs)), strict=True))
    layer_rms = [
        float(np.sqrt(np.mean(activations[name] ** 2))) for name, op in producers.items() if op in CONTRACTIONS
    ]
    floats = (np.abs(values) for values in activations.values() if values.dtype.kind == "f")
    return layer_rms, sum(int(np.sum((values > 0) & (values < np.finfo(values.dtype).tiny))) for values in floats)


def break_layers(case: Case, weights: set[str], inputs: Arrays) -> dict[str, float]:
    """The output error from breaking each module's weights in turn."""
    model = onnx.load(case.model)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer if tensor.name in weights}
    layers = defaultdict(list)
    for node in model.graph.node:
        for name in weights.intersection(node.input):
            layers[node.name.rpartition("/")[0] or node.name].append(name)
    # A weight that is also listed as an input can be replaced for one run, so one session serves every layer.
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims) for name, tensor in tensors.items()
    )
    session = open_session(model)
    references = read_arrays(case.references[0])
    errors = {}
    for layer, names in layers.items():
        broken = {name: onnx.numpy_helper.to_array(tensors[name]).copy() for name in names}
        for values in broken.values():
            values.reshape(-1)[::LANES] = 0
        errors[layer] = worst_error(session.run(None, name_inputs(session, inputs) | broken), references)
    return errors


def main(names: Annotated[list[str] | None, typer.Argument(help="Zoo models; all by default.")] = None) -> None:
    print("| Model | Two input sets | Optimised or not | Layer RMS | Denormals | Layers | Least seen broken layer |")
    print("|---|--:|--:|--:|--:|--:|---|")
    faults = []
    for name in names or zoo_names():
        health = measure_health(name)
        layer, error = min(health.broken_layers.items(), key=lambda item: item[1])
        print(
            f"| {name} | {health.between_inputs:.1e} | {health.between_optimisations:.1e} "
            f"| {min(health.layer_rms):.2f} to {max(health.layer_rms):.2f} | {health.denormals} "
            f"| {len(health.broken_layers)} | {error:.1e}, `{layer}` |",
            flush=True,
        )
        faults += [f"{name}: {fault}" for fault in health.faults()]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    typer.run(main)
