"""Takes the weights out of a serialised model before protobuf sees it, because parsing would copy every one."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

_WAY_TO_WEIGHTS = ModelProto.GRAPH_FIELD_NUMBER, GraphProto.INITIALIZER_FIELD_NUMBER, TensorProto.RAW_DATA_FIELD_NUMBER
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def split_weights(model: memoryview) -> tuple[bytes, list[memoryview | None]]:
    """The model without its initializers' `raw_data`, and that of each initializer."""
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
