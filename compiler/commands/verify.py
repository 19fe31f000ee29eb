"""Checks the compiler against ONNX Runtime, and finds the first node at which they part."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from compiler.errors import ModelError
from compiler.frontend.model_file import read_model
from compiler.frontend.order import live_nodes
from compiler.ir.graph import Array
from compiler.model import compile


def relative_error(actual: Array, expected: Array) -> float:
    """The largest difference within a sample, over that sample's largest finite value."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return math.inf
    if expected.size == 0:
        return 0.0
    samples = len(expected) if expected.ndim > 1 else 1
    got, wanted = (array.astype(np.float64).reshape(samples, -1) for array in (actual, expected))
    with np.errstate(all="ignore"):
        differences = np.where((got == wanted) | (np.isnan(got) & np.isnan(wanted)), 0, np.abs(got - wanted))
    peaks = np.abs(np.nan_to_num(wanted, posinf=0, neginf=0)).max(axis=1)
    # A sample near zero, such as a lone logit, is judged on the scale of the others.
    scales = np.maximum(peaks, peaks.mean() / 100) if peaks.any() else 1
    return float(np.nan_to_num((differences.max(axis=1) / scales).max(), nan=math.inf, posinf=math.inf))


class Verifier:
    def __init__(self, path: Path, inputs: Mapping[str, Array], options: Mapping[str, Any]) -> None:
        self._model, self._inputs, self._options = read_model(path), inputs, options
        self._path = path

    def errors(self, names: Sequence[str] = ()) -> dict[str, float]:
        """Of these tensors, or else of the model's outputs."""
        if names:
            _set_outputs(self._model, names)
        compiled = compile(self._model, **self._options)
        actual = compiled.run(self._inputs)
        pairs = zip(compiled.output_names, actual, self._reference(compiled.output_names), strict=True)
        return {name: relative_error(got, wanted) for name, got, wanted in pairs}

    def first_difference(self, output: str, tolerance: float) -> tuple[onnx.NodeProto, float] | None:
        """Bisects the nodes behind a wrong output. One tensor is exposed at a time, so all before it stays fused."""
        cleared: set[str] = set()
        suspects, error = self._nodes_behind(output), self.errors([output])[output]
        if error <= tolerance or not suspects:
            return None
        while len(suspects) > 1:
            tensor = next(filter(None, suspects[(len(suspects) - 1) // 2].output))
            found = self.errors([tensor])[tensor]
            if found <= tolerance:
                cleared.update(name for node in self._nodes_behind(tensor) for name in node.output if name)
            else:
                suspects, error = self._nodes_behind(tensor), found
            suspects = [node for node in suspects if cleared.isdisjoint(node.output)]
        return suspects[0], error

    def _nodes_behind(self, tensor: str) -> list[onnx.NodeProto]:
        return live_nodes(self._model.graph.node, [tensor])

    def _reference(self, names: Sequence[str]) -> list[Array]:
        settings = onnxruntime.SessionOptions()
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        settings.log_severity_level = 4
        settings.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(self._path.parent)
        )
        model = onnx.load(self._path, format="protobuf", load_external_data=False)
        _set_outputs(model, names)
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])
            return list(session.run(names, dict(self._inputs)))
        except Exception as error:  # its exceptions share no base class
            raise ModelError(f"ONNX Runtime cannot run the model: {error}") from error


def _set_outputs(model: onnx.ModelProto, names: Sequence[str]) -> None:
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
