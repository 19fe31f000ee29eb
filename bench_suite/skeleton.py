"""Skeletons: real ONNX graphs whose weights are reduced to a shape and statistics, and refilled from a seed."""

import lzma
import zlib
from pathlib import Path

import numpy as np
import onnx
from pydantic import BaseModel

STATISTICS_KEY = "perfbot.statistics"
# Epsilons, scales and masks have few distinct values, and the graph's meaning depends on each. They stay.
MAX_STRUCTURAL_VALUES = 8


class Statistics(BaseModel):
    mean: float
    std: float
    low: float
    high: float


def strip_weights(model: onnx.ModelProto) -> None:
    for tensor in model.graph.initializer:
        values = onnx.numpy_helper.to_array(tensor)
        # A look at the start settles nearly every large tensor, without sorting it.
        samples = (values.flat[:1024], values)
        if values.dtype != np.float32 or all(np.unique(sample).size <= MAX_STRUCTURAL_VALUES for sample in samples):
            continue
        measures = (values.mean(dtype=np.float64), values.std(dtype=np.float64), values.min(), values.max())
        # Four digits are plenty, and keep the last bits of one machine's arithmetic out of the file.
        mean, std, low, high = (float(f"{measure:.4g}") for measure in measures)
        tensor.ClearField("raw_data")
        tensor.ClearField("float_data")
        statistics = Statistics(mean=mean, std=std, low=low, high=high)
        tensor.metadata_props.add(key=STATISTICS_KEY, value=statistics.model_dump_json())


def fill_weights(model: onnx.ModelProto) -> None:
    """Draw each stripped tensor from a seed made of its name, so that it doesn't depend on the other tensors."""
    for tensor in stripped_tensors(model):
        statistics = Statistics.model_validate_json(tensor.metadata_props.pop().value)
        rng = np.random.default_rng(zlib.crc32(tensor.name.encode()))
        values = rng.standard_normal(tuple(tensor.dims), dtype=np.float32)
        values *= statistics.std
        values += statistics.mean
        # Staying within the original range keeps a variance positive.
        tensor.raw_data = values.clip(statistics.low, statistics.high, out=values).tobytes()


def stripped_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    return [
        tensor
        for tensor in model.graph.initializer
        if tensor.metadata_props and tensor.metadata_props[-1].key == STATISTICS_KEY
    ]


def write_skeleton(model: onnx.ModelProto, path: Path) -> None:
    path.write_bytes(lzma.compress(model.SerializeToString(deterministic=True)))


def read_skeleton(path: Path) -> onnx.ModelProto:
    return onnx.load_model_from_string(lzma.decompress(path.read_bytes()))
