"""ONNX Runtime at its best for one request at a time."""

from typing import Any

import onnx
import onnxruntime


class Session:
    def __init__(self, session: onnxruntime.InferenceSession) -> None:
        self._session = session
        self._input_names = [value.name for value in session.get_inputs()]

    def run(self, inputs: list[Any]) -> Any:
        return self._session.run(None, dict(zip(self._input_names, inputs, strict=True)))


def prepare(model: onnx.ModelProto | str, device: str = "CPU", *, threads: int, precision: str) -> Session:
    """`precision` needs no setting: ONNX Runtime computes in the model's own types."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    source = model if isinstance(model, str) else model.SerializeToString()
    return Session(onnxruntime.InferenceSession(source, options, providers=[f"{device}ExecutionProvider"]))
