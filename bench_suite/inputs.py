"""Input sets: seeded and realistic, or read from the user's files."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from bench_suite.errors import SuiteError
from bench_suite.shapes import dtype_of, graph_inputs, shape_of

Arrays = list[NDArray[Any]]

# The share of each mask that is real tokens, as a range for each input set. They differ, so a stale mask shows.
MASK_FILL = ((0.75, 0.95), (0.4, 0.7))
# Ops whose output holds the values of their first input, moved about.
VALUE_PRESERVING = {
    "Cast",
    "Expand",
    "Flatten",
    "Gather",
    "Identity",
    "Reshape",
    "Slice",
    "Split",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
}
# The values of these ops' inputs decide how much work there is: of every input, or of all but the first.
_STEERED_BY_ALL = {
    *("BlackmanWindow", "Compress", "ConstantOfShape", "HammingWindow", "HannWindow", "MelWeightMatrix"),
    *("NonMaxSuppression", "NonZero", "Range", "Unique"),
}
_STEERED_BY_LATER = {
    *("AffineGrid", "CenterCropPad", "Col2Im", "DFT", "Expand", "GRU", "LSTM", "MaxRoiPool", "MaxUnpool", "OneHot"),
    *("Pad", "RNN", "Reshape", "Resize", "RoiAlign", "STFT", "Slice", "Split", "SplitToSequence", "Squeeze", "Tile"),
    *("TopK", "Trilu", "Unsqueeze", "Upsample"),
}


def generate_inputs(graph: onnx.GraphProto) -> list[Arrays]:
    limits = _index_limits(graph)
    return [
        [
            _generate(value, limits.get(value.name), fill, np.random.default_rng([set_index, input_index]))
            for input_index, value in enumerate(graph_inputs(graph))
        ]
        for set_index, fill in enumerate(MASK_FILL)
    ]


def read_given_inputs(path: Path, graph: onnx.GraphProto) -> Arrays:
    """An .npz whose arrays are named after the graph's inputs, or `arr_0, arr_1…` in their order."""
    try:
        with np.load(path) as archive:
            arrays = {name: np.asarray(array) for name, array in archive.items()}
    except Exception as error:  # zipfile, zlib and numpy each raise several kinds.
        raise SuiteError(f"{path.name} is not an .npz file of plain arrays, or is corrupt") from error
    inputs = graph_inputs(graph)
    names = [value.name for value in inputs]
    positions = [f"arr_{index}" for index in range(len(names))]
    if set(arrays) not in (set(names), set(positions)):
        raise SuiteError(f"{path.name} holds {', '.join(arrays)}, but the model's inputs are {', '.join(names)}")
    ordered = [arrays[key] for key in (names if set(arrays) == set(names) else positions)]
    for value, array in zip(inputs, ordered, strict=True):
        if array.dtype != dtype_of(value) or array.ndim != len(shape_of(value)):
            raise SuiteError(
                f"{path.name}: {value.name!r} is {array.dtype} of rank {array.ndim}, "
                f"but the model takes {dtype_of(value)} of rank {len(shape_of(value))}"
            )
    return [array.copy(order="C") for array in ordered]


def check_given_shapes(given: list[Arrays], graph: onnx.GraphProto) -> None:
    """Against the graph's bound shapes."""
    for arrays in given:
        for value, array in zip(graph_inputs(graph), arrays, strict=True):
            if array.shape != shape_of(value):
                raise SuiteError(
                    f"the given {value.name!r} has shape {array.shape}, "
                    f"but the model with this row's batch and dims takes {shape_of(value)}"
                )


def _generate(
    value: onnx.ValueInfoProto, index_limit: int | None, mask_fill: tuple[float, float], rng: np.random.Generator
) -> NDArray[Any]:
    shape, dtype = shape_of(value), dtype_of(value)
    values: Any
    if index_limit and dtype.kind in "iu":
        values = rng.integers(min(index_limit, np.iinfo(dtype).max + 1), size=shape)
    elif "mask" in value.name.lower() and shape:
        lengths = np.maximum(1, np.floor(rng.uniform(*mask_fill, size=(*shape[:-1], 1)) * shape[-1]))
        values = np.arange(shape[-1]) < lengths
    elif dtype.kind == "f":
        values = rng.standard_normal(shape, dtype=np.float32)
    elif dtype.kind in "iu" and dtype.itemsize == 1:
        values = rng.integers(256, size=shape, dtype=np.uint8)
    else:
        values = rng.integers(2, size=shape)  # In range for flags and for nearly any index.
    return np.asarray(values).astype(dtype)


def _index_limits(graph: onnx.GraphProto) -> dict[str, int]:
    """For each value that ends up indexing weight tables, such as token ids, the size of the smallest table."""
    tables = {tensor.name: tensor.dims for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute and node.output:
            tables[node.output[0]] = node.attribute[0].t.dims
        elif node.op_type in ("Cast", "DequantizeLinear", "Identity") and node.input and node.input[0] in tables:
            tables.update(dict.fromkeys(node.output, tables[node.input[0]]))

    limits: defaultdict[str, set[int]] = defaultdict(set)
    for node in reversed(graph.node):
        if node.op_type == "Gather" and len(node.input) == 2 and (dims := tables.get(node.input[0])):
            axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
            limits[node.input[1]].add(dims[axis % len(dims)])
        elif node.op_type in VALUE_PRESERVING and node.input:
            limits[node.input[0]].update(*(limits[output] for output in node.output))
    return {name: max(1, min(sizes)) for name, sizes in limits.items() if sizes}


def second_inputs(given: Arrays, graph: onnx.GraphProto) -> Arrays | None:
    """For a row that is given only one set, so that a backend can't pass by repeating its first answer.

    It is the largest input, rotated by one element. None unless that is data, whose values can't change the work.
    """
    names = [value.name for value in graph_inputs(graph)]
    largest = max(range(len(given)), key=lambda index: given[index].size, default=None)
    if largest is None or given[largest].ndim < 2 or "mask" in names[largest].lower():
        return None
    rotated = np.roll(given[largest], 1)
    if np.array_equal(rotated, given[largest]) or _steers_the_work(names[largest], graph):
        return None
    return [*given[:largest], rotated, *given[largest + 1 :]]


def _steers_the_work(name: str, graph: onnx.GraphProto) -> bool:
    dependent = {name}
    for node in graph.node:
        if any(attribute.HasField("g") for attribute in node.attribute):
            return True  # a branch or a loop, which can read any value
        if node.op_type in ("Shape", "Size") or dependent.isdisjoint(node.input):
            continue
        if node.domain not in ("", "ai.onnx") or node.op_type in _STEERED_BY_ALL:
            return True
        # A recurrent op's last inputs are its initial state, which is data.
        steering = node.input[4:5] if node.op_type in ("GRU", "LSTM", "RNN") else node.input[1:]
        if node.op_type in _STEERED_BY_LATER and not dependent.isdisjoint(steering):
            return True
        dependent.update(filter(None, node.output))
    return False
