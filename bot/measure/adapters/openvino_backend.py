"""OpenVINO at its best for one request at a time."""

import io
import sys
from typing import Any

import onnx

# Importing OpenVINO reports to its maker through this package, and through nothing if the import fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

# Left alone, OpenVINO computes an fp32 model in bf16 wherever the CPU can. For int8 this is the unquantised part.
_COMPUTE_TYPES = {"fp32": "f32", "fp16": "f16", "bf16": "bf16", "int8": "f32"}


class Request:
    def __init__(self, compiled: openvino.CompiledModel) -> None:
        self._request = compiled.create_infer_request()

    def run(self, inputs: list[Any]) -> Any:
        return self._request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()


def _compute_type(core: openvino.Core, device: str, precision: str) -> str:
    """Asked for f16 on a CPU that lacks it, OpenVINO silently takes bf16, which has three bits fewer."""
    is_missing = precision == "fp16" and "FP16" not in core.get_property(device, "OPTIMIZATION_CAPABILITIES")
    return "f32" if is_missing else _COMPUTE_TYPES[precision]


def prepare(model: onnx.ModelProto | str, device: str = "CPU", *, threads: int, precision: str) -> Request:
    core = openvino.Core()
    network = core.read_model(model if isinstance(model, str) else io.BytesIO(model.SerializeToString()))
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": _compute_type(core, device, precision),
        # A lone thread is pinned by the bot, and OpenVINO would take it back to the core where it started.
        "ENABLE_CPU_PINNING": threads > 1,
    }
    return Request(core.compile_model(network, device, settings))
