"""ONNX in, IR out. Opsets, defaults, negative axes and symbolic dims all end here."""
