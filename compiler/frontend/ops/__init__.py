"""One converter for each ONNX op. Importing the package registers them."""

from compiler.frontend.ops import constants, elementwise, indexing, linear, norms, reductions, shapes, windows

__all__ = ["constants", "elementwise", "indexing", "linear", "norms", "reductions", "shapes", "windows"]
