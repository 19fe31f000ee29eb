"""Compiled models on disk, so that each is compiled once."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import ml_dtypes
import numpy
import onnx
import xxhash

from compiler.errors import CompilerError
from compiler.files import cache_folder
from compiler.runtime.artifact import Artifact

SIZE_LIMIT = 8 << 30
MOST_ENTRIES = 1000  # each compile lists them all
_SUFFIXES = ".onnx86", ".trials", ".part"  # not the tuning records, which are small and dear
_LONGEST_WRITE = 600  # seconds; a part that has not grown for longer was left by a kill


@cache
def _compiler_digest() -> str:
    """A change to the compiler, or to a library that shapes its code, must never be answered with older code."""
    digest = xxhash.xxh3_128(repr([library.__version__ for library in (llvmlite, ml_dtypes, numpy, onnx)]).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(xxhash.xxh3_128_digest(source.read_bytes()))
    return digest.hexdigest()


def entry_path(key: str, suffix: str) -> Path:
    return cache_folder() / f"{xxhash.xxh3_128_hexdigest((_compiler_digest() + key).encode())}{suffix}"


def cached(key: str, build: Callable[[], Artifact]) -> Artifact:
    with suppress(CompilerError, OSError):  # missing or damaged, or there is no cache
        artifact = Artifact.load(path := entry_path(key, ".onnx86"))
        with suppress(OSError):
            os.utime(path)
        return artifact
    artifact = build()
    with suppress(OSError):  # a full or read-only disk only costs the next compile its time
        path = entry_path(key, ".onnx86")
        path.parent.mkdir(parents=True, exist_ok=True)
        if artifact.manifest.constant_bytes <= SIZE_LIMIT:
            shrink(SIZE_LIMIT - artifact.manifest.constant_bytes)
            artifact.save(path)
    return artifact


def entries() -> dict[str, os.stat_result]:
    """By name, the most recently used first."""
    found = {}
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(cache_folder()) as listing:
        for entry in listing:
            if entry.name.endswith(_SUFFIXES):
                with suppress(FileNotFoundError):  # another process has just removed it
                    found[entry.name] = entry.stat()
    return dict(sorted(found.items(), key=lambda entry: -entry[1].st_mtime))


def shrink(nbytes: int) -> None:
    """Leaves room for one more entry."""
    total = 0
    for number, (name, status) in enumerate(entries().items(), start=1):
        is_abandoned = name.endswith(".part") and time.time() - status.st_mtime > _LONGEST_WRITE
        total += 0 if is_abandoned else status.st_size
        if is_abandoned or total > nbytes or number >= MOST_ENTRIES:
            (cache_folder() / name).unlink(missing_ok=True)
