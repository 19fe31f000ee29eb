"""Reads a model, and digests it for the cache."""

import os

import onnx
import xxhash
from google.protobuf.message import DecodeError

from compiler.errors import ModelError

ModelSource = onnx.ModelProto | str | os.PathLike[str]


def read_model(source: ModelSource) -> onnx.ModelProto:
    if isinstance(source, onnx.ModelProto):
        model, name = source, "the model"
    else:
        name = os.fspath(source)
        try:
            model = onnx.load(name, format="protobuf")
        except OSError as error:
            raise ModelError(f"cannot read {name}: {error.strerror}") from error
        except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
            raise ModelError(f"{name} is not a valid ONNX model: {error}") from error
    if not model.graph.output:
        raise ModelError(f"{name} is not a valid ONNX model: it has no outputs")
    return model


def model_digest(model: onnx.ModelProto) -> str:
    """Part by part, because protobuf cannot serialise more than 2 GB at once."""
    graph = model.graph
    digest = xxhash.xxh3_128()
    for messages in model.opset_import, model.functions, graph.input, graph.output, graph.node, graph.initializer:
        digest.update(len(messages).to_bytes(8))
        for message in messages:
            if isinstance(message, onnx.TensorProto) and message.HasField("raw_data"):
                digest.update(repr((message.name, message.data_type, list(message.dims))).encode())
                digest.update(xxhash.xxh3_128_digest(message.raw_data))
            else:
                digest.update(xxhash.xxh3_128_digest(message.SerializeToString()))
    return digest.hexdigest()
