"""Read and write ONNX files, whose weights may lie in external data files."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message

from bench_suite.errors import SuiteError

# Protobuf's limit for one message is 2 GiB. This leaves room for the graph beside the weights.
MAX_INLINE_BYTES = 2_000_000_000


def load_model(path: Path) -> onnx.ModelProto:
    model = _parse(path)
    try:
        # onnx refuses data from outside the folder, and offsets past the end of a file.
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, ValueError) as error:
        raise SuiteError(f"{path.name} has bad external data: {error}") from error
    return model


def save_model(model: onnx.ModelProto, path: Path) -> None:
    """Write one file if the weights fit in one, else the weights beside it."""
    too_large = sum(len(tensor.raw_data) for tensor in _tensors(model)) > MAX_INLINE_BYTES
    onnx.save_model(model, path, save_as_external_data=too_large, location=f"{path.name}.data", convert_attribute=True)


def external_locations(path: Path) -> list[str]:
    entries = (
        entry
        for tensor in _tensors(_parse(path))
        if tensor.data_location == onnx.TensorProto.EXTERNAL
        for entry in tensor.external_data
    )
    locations = {entry.value for entry in entries if entry.key == "location"}
    if not all(isinstance(location, str) and location.isprintable() for location in locations):
        raise SuiteError(f"{path.name} is corrupt: the name of an external data file isn't text")
    return sorted(locations)


def _parse(path: Path) -> onnx.ModelProto:
    with path.open("rb") as file:
        if file.read(24) == b"version https://git-lfs.":
            raise SuiteError(f"{path.name} is a Git LFS pointer, not the model that it stands for")
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise SuiteError(f"{path.name} is not an ONNX model, or is corrupt or truncated") from error
    # A file cut between two fields still parses.
    if not model.graph.output or not model.opset_import:
        raise SuiteError(f"{path.name} is not an ONNX model, or is corrupt or truncated: it has no outputs or no opset")
    return model


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Every tensor at any depth: initializers, attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from _tensors(child)
