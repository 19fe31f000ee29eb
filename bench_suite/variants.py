"""fp16 and int8 forms of a zoo model, made by ONNX Runtime's converters as users would make them."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import onnx

from bench_suite.inputs import Arrays
from bench_suite.onnx_files import save_model
from bench_suite.shapes import graph_inputs
from bench_suite.suites import Precision


def write_variant(model: onnx.ModelProto, precision: Precision, input_sets: list[Arrays], path: Path) -> None:
    """Inputs and outputs stay float32. bf16 is a way to run the fp32 graph, so it needs no conversion."""
    with _quiet():
        if precision == "int8":
            _write_int8(model, input_sets, path)
        else:
            save_model(_to_fp16(model) if precision == "fp16" else model, path)


def _to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    # A skeleton has its types already, and inferring them again would copy every weight twice.
    converted: onnx.ModelProto = convert_float_to_float16(model, keep_io_types=True, disable_shape_infer=True)
    OnnxModel.graph_topological_sort(converted.graph, is_deterministic=True)  # it appends its casts
    return converted


def _write_int8(model: onnx.ModelProto, input_sets: list[Arrays], path: Path) -> None:
    """QDQ with unsigned activations and signed per-channel weights: the form that x86 runtimes are fastest on."""
    from onnxruntime.quantization import QuantType, quantize_static

    names = [value.name for value in graph_inputs(model.graph)]
    feeds = (dict(zip(names, arrays, strict=True)) for arrays in input_sets)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantize_static(model, path, reader, per_channel=True, activation_type=QuantType.QUInt8)


@contextmanager
def _quiet() -> Iterator[None]:
    """The converters warn of each tiny weight that they round, and of steps that suit other models."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
