"""A compiled model, and its file: a header, a JSON manifest, object code, then the constants."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash
from pydantic import BaseModel

from compiler.errors import ModelError, UnsupportedError
from compiler.files import replacing
from compiler.ir.graph import Array
from compiler.runtime.memory import allocate

FORMAT_VERSION = 1
_MAGIC = b"onnx86\r\n"
_HEADER = struct.Struct("<8sQQQ8s8s")  # magic, version, two lengths, checksums of manifest with code and of constants


class Port(BaseModel, frozen=True):
    name: str
    dtype: str
    shape: tuple[int, ...]
    offset: int
    uses: tuple[int, ...] | None = None  # if it may lie outside the memory: its positions among all steps' operands

    def view(self, memory: Array) -> Array:
        return np.ndarray(self.shape, self.dtype, memory, self.offset)


class Step(BaseModel, frozen=True):
    """Calls `symbol(operands, task, scratch)` for each task. Operands are offsets into the model's memory."""

    symbol: str
    tasks: int
    operands: list[int]
    kind: str
    nodes: tuple[str, ...]
    result: str
    flops: int
    bytes: int
    weight_bytes: int = 0  # the constants among `bytes`
    operand_dtype: str = "float32"  # in which it multiplies


class Manifest(BaseModel, frozen=True):
    target: str
    features: tuple[str, ...]
    threads: int
    constant_bytes: int  # the start of the memory; the rest is the arena
    memory_bytes: int
    scratch_bytes: int  # for each thread
    inputs: list[Port]
    outputs: list[Port]
    steps: list[Step]
    pass_counts: dict[str, int]
    fixed_inputs: dict[str, str] = {}  # inputs that decide a shape: the bytes that were compiled in, as hex


@dataclass(frozen=True)
class Artifact:
    manifest: Manifest
    code: bytes
    memory: Array

    def save(self, path: Path) -> None:
        manifest = self.manifest.model_dump_json().encode()
        constants = self.memory[: self.manifest.constant_bytes].data
        checksums = xxhash.xxh3_64_digest(manifest + self.code), xxhash.xxh3_64_digest(constants)
        header = _HEADER.pack(_MAGIC, FORMAT_VERSION, len(manifest), len(self.code), *checksums)
        with replacing(path) as file:
            file.writelines([header, manifest, self.code, constants])

    @staticmethod
    def load(path: Path) -> "Artifact":
        damaged = ModelError(f"{path} is damaged; compile the model again")
        try:
            with path.open("rb") as file:
                header = file.read(_HEADER.size)
                if len(header) < _HEADER.size or not header.startswith(_MAGIC):
                    raise ModelError(f"{path} is not a compiled onnx86 model")
                _, version, manifest_bytes, code_bytes, text_checksum, constants_checksum = _HEADER.unpack(header)
                if version > FORMAT_VERSION:
                    raise UnsupportedError(f"{path} has format version {version}; it needs a newer onnx86")
                text = file.read(min(manifest_bytes + code_bytes, os.fstat(file.fileno()).st_size))
                if xxhash.xxh3_64_digest(text) != text_checksum:
                    raise damaged
                manifest = Manifest.model_validate_json(text[:manifest_bytes])
                memory = allocate(manifest.memory_bytes)
                constants = memory[: manifest.constant_bytes].data
                if file.readinto(constants) != len(constants) or xxhash.xxh3_64_digest(constants) != constants_checksum:
                    raise damaged
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from error
        return Artifact(manifest, text[manifest_bytes:], memory)
