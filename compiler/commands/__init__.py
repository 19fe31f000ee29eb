"""What the `onnx86` commands do, apart from parsing their arguments."""

import os

# `verify` uses ONNX Runtime, which reports to its maker unless this is set before it starts.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
