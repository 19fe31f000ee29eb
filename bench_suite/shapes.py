"""Bind a graph's symbolic input dims to numbers."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from bench_suite.errors import SuiteError, suggest

MAX_INPUT_ELEMENTS = 1 << 28
# What an .npz file holds without pickle.
ELEMENT_TYPES: dict[int, np.dtype[Any]] = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(code)): np.dtype(code)
    for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
}


def graph_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The inputs that a caller feeds. Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def shape_of(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    return tuple(dim.dim_value for dim in value.type.tensor_type.shape.dim)


def dtype_of(value: onnx.ValueInfoProto) -> np.dtype[Any]:
    return ELEMENT_TYPES[value.type.tensor_type.elem_type]


def check_signature(graph: onnx.GraphProto) -> None:
    for value in (*graph_inputs(graph), *graph.output):
        if value.type.tensor_type.elem_type not in ELEMENT_TYPES:
            raise SuiteError(f"{value.name!r} must be a tensor of bool, integers, float16, float32 or float64")
    for value in graph_inputs(graph):
        if not value.type.tensor_type.HasField("shape"):
            raise SuiteError(f"input {value.name!r} declares no shape, not even a rank")


def bind_dims(
    graph: onnx.GraphProto, batch: int, dims: Mapping[str, int], given_shapes: Sequence[tuple[int, ...]]
) -> None:
    """Give each symbolic input dim its size: from `dims`, else `batch`, else the shapes of the given inputs."""
    inputs = graph_inputs(graph)
    symbols = [_symbols(value) for value in inputs]
    names = list(dict.fromkeys(name for axes in symbols for name in axes.values()))
    for name in dims:
        if name not in names:
            raise SuiteError(f"the model has no symbolic dim {name!r}; {suggest(name, names)}")

    batch_names = [name for name in names if "batch" in name.lower()] or [
        axes[0] for axes in symbols if 0 in axes and axes[0] not in dims and not _is_length(axes[0])
    ]
    if batch_names and all(dims.get(name, batch) != batch for name in batch_names):
        raise SuiteError(f"{batch_names[0]!r} is the batch: set it with the key `batch`, not in `dims`")
    given = {
        name: shape[axis] for axes, shape in zip(symbols, given_shapes, strict=False) for axis, name in axes.items()
    }
    sizes = given | dict.fromkeys(batch_names, batch) | dict(dims)
    if unbound := [name for name in names if name not in sizes]:
        example = ", ".join(f'"{name}" = 128' for name in unbound)
        raise SuiteError(f"no size for the symbolic dim {', '.join(map(repr, unbound))}; add dims = {{ {example} }}")

    for value, axes in zip(inputs, symbols, strict=True):
        for axis, name in axes.items():
            value.type.tensor_type.shape.dim[axis].dim_value = sizes[name]
    for value in (*graph.output, *graph.value_info):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]

    shapes = [shape_of(value) for value in inputs]
    # Rates are per sample, so a batch that the model never sees would give a wrong number.
    if batch != 1 and not batch_names and not any(shape[:1] == (batch,) for shape in shapes):
        raise SuiteError(f"batch is {batch}, but the model's inputs are fixed at {', '.join(map(str, shapes))}")
    if sum(map(math.prod, shapes)) > MAX_INPUT_ELEMENTS:
        raise SuiteError(
            f"inputs of shape {', '.join(map(str, shapes))} pass the limit of {MAX_INPUT_ELEMENTS:,} values"
        )


def _is_length(name: str) -> bool:
    """Whether a leading dim counts steps and not samples. An unnamed one, `INPUT:0`, is taken to be the batch."""
    return not name.endswith(":0") and re.search("seq|len|time|token|frame", name.lower()) is not None


def _symbols(value: onnx.ValueInfoProto) -> dict[int, str]:
    """Each symbolic axis and its name. One that the model leaves unnamed is called `INPUT:AXIS`."""
    return {
        axis: dim.dim_param if dim.dim_param not in ("", "?") else f"{value.name}:{axis}"
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if not dim.HasField("dim_value") or dim.dim_value < 0
    }
