"""What the `onnx86` commands do, apart from parsing their arguments."""
