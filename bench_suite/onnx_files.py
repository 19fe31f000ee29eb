"""Read and write ONNX files, whose weights may lie in external data files."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message

from bench_suite.errors import SuiteError

# Protobuf's limit for one message is 2 GiB. This leaves room for the graph beside the weights.
MAX_INLINE_BYTES = 2_000_000_000
EXTERNAL_DATA_KEYS = {"basepath", "checksum", "length", "location", "offset"}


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
    tensors = (tensor for tensor in _tensors(_parse(path)) if tensor.data_location == onnx.TensorProto.EXTERNAL)
    entries = [entry for tensor in tensors for entry in tensor.external_data]
    # onnx only warns of these, and after a damaged "offset" it reads another tensor's bytes.
    if unknown := {entry.key for entry in entries} - EXTERNAL_DATA_KEYS:
        raise SuiteError(f"{path.name} is corrupt: its external data has the unknown key {min(unknown)!r}")
    return sorted({entry.value for entry in entries if entry.key == "location"})


def _parse(path: Path) -> onnx.ModelProto:
    if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        raise SuiteError(f"{path.name} is past ONNX's limit of 2 GiB for one file; larger models use external data")
    with path.open("rb") as file:
        if file.read(24) == b"version https://git-lfs.":
            raise SuiteError(f"{path.name} is a Git LFS pointer, not the model that it stands for; run `git lfs pull`")
    try:
        model = onnx.load_model(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise SuiteError(f"{path.name} is not an ONNX model, or is corrupt or truncated") from error
    # A file cut between two fields still parses.
    if not model.graph.output or not model.opset_import:
        raise SuiteError(f"{path.name} is not an ONNX model, or is corrupt or truncated: it has no outputs or no opset")
    if not all(isinstance(text, str) for text in _strings(model)):
        raise SuiteError(f"{path.name} is corrupt: it holds a name that isn't UTF-8 text")
    return model


def walk_messages(message: Message) -> Iterator[Message]:
    """The message and all below it: nodes, attributes, tensors, subgraphs and functions."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type and (field.is_repeated or message.HasField(field.name)):
            value = getattr(message, field.name)
            for child in value if field.is_repeated else [value]:
                yield from walk_messages(child)


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    return (message for message in walk_messages(model) if isinstance(message, onnx.TensorProto))


def _strings(model: onnx.ModelProto) -> Iterator[str | bytes]:
    """Protobuf gives bytes for a string field that isn't UTF-8."""
    for message in walk_messages(model):
        for field in message.DESCRIPTOR.fields:
            if field.type == field.TYPE_STRING:
                value = getattr(message, field.name)
                yield from value if field.is_repeated else [value]
