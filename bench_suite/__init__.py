"""Suites, and the models, inputs and reference outputs that they name."""

import os

# ONNX Runtime reports to its maker unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
