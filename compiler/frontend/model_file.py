"""Reads a model without copying its weights, and digests it for the cache."""

import mmap
import os
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import xxhash
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

from compiler.errors import ModelError

ModelSource = onnx.ModelProto | str | os.PathLike[str]

_SMALLEST_MAPPED = 32 << 20
_WAY_TO_WEIGHTS = ModelProto.GRAPH_FIELD_NUMBER, GraphProto.INITIALIZER_FIELD_NUMBER, TensorProto.RAW_DATA_FIELD_NUMBER
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class _File:
    """A large file is mapped, so that only the weights in use take up memory."""

    def __init__(self, path: Path) -> None:
        self.path, self._mapping = path, None
        if path.is_char_device():
            raise ValueError("it is a device, and may never end")
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size >= _SMALLEST_MAPPED:
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)
                self._stamp = self._current_stamp()
                self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self.data = memoryview(self._mapping or file.read())

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def release(self) -> None:
        if self._mapping:
            if self._current_stamp() != self._stamp:
                raise ModelError(f"{self.path} was overwritten while in use; compile it again")
            self._mapping.madvise(mmap.MADV_DONTNEED)


@dataclass(frozen=True)
class Model:
    proto: onnx.ModelProto
    weights: dict[int, memoryview] = field(default_factory=dict)  # the initializers' data that is not in `proto`
    files: tuple[_File, ...] = ()

    def release_pages(self) -> None:
        """Gives back the memory of the weights read so far, and refuses to go on if their file has changed."""
        for file in self.files:
            file.release()

    def digest(self) -> str:
        """Part by part, because protobuf cannot serialise more than 2 GB at once."""
        model, graph = self.proto, self.proto.graph
        digest = xxhash.xxh3_128()
        for messages in model.opset_import, model.functions, graph.input, graph.output, graph.node, graph.initializer:
            digest.update(len(messages).to_bytes(8))
            for message in messages:
                if isinstance(message, onnx.TensorProto) and message.HasField("raw_data"):
                    digest.update(repr((message.name, message.data_type, list(message.dims))).encode())
                    digest.update(xxhash.xxh3_128_digest(message.raw_data))
                else:
                    digest.update(xxhash.xxh3_128_digest(message.SerializeToString()))
        for position, data in self.weights.items():
            self.release_pages()
            digest.update(position.to_bytes(8) + xxhash.xxh3_128_digest(data))
        self.release_pages()
        return digest.hexdigest()


def read_model(source: ModelSource) -> Model:
    if isinstance(source, onnx.ModelProto):
        model, name = Model(source), "the model"
    else:
        name = os.fspath(source)
        try:
            model = _open_model(Path(name))
        except OSError as error:
            raise ModelError(f"cannot read {error.filename or name}: {error.strerror}") from error
        except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
            raise ModelError(f"{name} is not a valid ONNX model: {error}") from error
    if not model.proto.graph.output:
        raise ModelError(f"{name} is not a valid ONNX model: it has no outputs")
    return model


def _open_model(path: Path) -> Model:
    files = {path: _File(path)}
    skeleton, inline = split_weights(files[path].data)
    proto = onnx.ModelProto.FromString(skeleton)
    weights = {position: data for position, data in enumerate(inline) if data is not None}
    for position, tensor in enumerate(proto.graph.initializer):
        if onnx.external_data_helper.uses_external_data(tensor):
            where = onnx.external_data_helper.ExternalDataInfo(tensor)
            other = (path.parent / where.location).resolve()
            if not other.is_relative_to(path.parent.resolve()) or (other.exists() and not other.is_file()):
                raise ValueError(f"the data of {tensor.name!r} is outside the model's folder, or not in a file")
            files[other] = files.get(other) or _File(other)
            weights[position] = files[other].data[where.offset :][: where.length]
            tensor.data_location = onnx.TensorProto.DEFAULT
    onnx.load_external_data_for_model(proto, str(path.parent))  # of attributes and branches
    return Model(proto, weights, tuple(files.values()))


def split_weights(model: memoryview) -> tuple[bytes, list[memoryview | None]]:
    """The model without its initializers' `raw_data`, which protobuf's parser would copy, and that of each."""
    weights: list[memoryview | None] = []

    def strip(message: memoryview, depth: int) -> bytes:
        kept: list[bytes | memoryview] = []
        for tag, whole, payload in _fields(message):
            if tag != _WAY_TO_WEIGHTS[depth] << 3 | _SIZED:
                kept.append(whole)
            elif depth == 2:
                weights[-1] = payload
            else:
                weights.extend([None] * depth)
                inner = strip(payload, depth + 1)
                kept += [_encoded(tag), _encoded(len(inner)), inner]
        return b"".join(kept)

    return strip(model, 0), weights


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview]]:
    """Each field's tag, all its bytes, and its payload."""
    end = 0
    while (start := end) < len(message):
        tag, payload = _decoded(message, start)
        if tag & 7 == _VARINT:
            _, end = _decoded(message, payload)
        elif tag & 7 == _SIZED:
            size, payload = _decoded(message, payload)
            end = payload + size
        elif tag & 7 in _FIXED_SIZES:
            end = payload + _FIXED_SIZES[tag & 7]
        else:
            raise DecodeError("it is not a protobuf message")
        if end > len(message) or not tag >> 3:
            raise DecodeError("it is cut short, or not a protobuf message")
        yield tag, message[start:end], message[payload:end]


def _decoded(message: memoryview, start: int) -> tuple[int, int]:
    """The varint at `start`, and where it ends."""
    number = 0
    for position, byte in enumerate(message[start : start + 10]):
        number |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return number, start + position + 1
    raise DecodeError("it is cut short, or not a protobuf message")


def _encoded(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _encoded(number >> 7)
