"""onnx.backend modules for runtimes that lack a usable one. A worker loads them by path, so they stand alone."""

from pathlib import Path

_ONNX_RUNTIME = Path(__file__).with_name("onnxruntime_backend.py")

ADAPTERS = {
    "onnxruntime": _ONNX_RUNTIME,
    "onnxruntime.backend": _ONNX_RUNTIME,  # that module silently ignores `threads`
    "openvino": Path(__file__).with_name("openvino_backend.py"),
}
