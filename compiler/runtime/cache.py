"""Compiled models on disk, so that each is compiled once."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import platformdirs
import xxhash

from compiler.errors import CompilerError
from compiler.runtime.artifact import Artifact

SIZE_LIMIT = 8 << 30


@cache
def _compiler_digest() -> str:
    """An edit to the compiler must never be answered with code from before it."""
    digest = xxhash.xxh3_128(llvmlite.__version__.encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(xxhash.xxh3_128_digest(source.read_bytes()))
    return digest.hexdigest()


def cached(key: str, build: Callable[[], Artifact]) -> Artifact:
    folder = platformdirs.user_cache_path("onnx86")
    path = folder / f"{xxhash.xxh3_128_hexdigest((_compiler_digest() + key).encode())}.onnx86"
    with suppress(CompilerError):  # missing or damaged
        artifact = Artifact.load(path)
        with suppress(OSError):
            os.utime(path)
        return artifact
    artifact = build()
    with suppress(OSError):  # a full or read-only disk only costs the next compile its time
        folder.mkdir(parents=True, exist_ok=True)
        artifact.save(path)
        _evict(folder)
    return artifact


def _evict(folder: Path) -> None:
    """Least recently used first."""
    entries = sorted(((entry.stat(), entry) for entry in folder.iterdir()), key=lambda pair: -pair[0].st_mtime)
    total = 0
    for status, entry in entries:
        total += status.st_size
        if total > SIZE_LIMIT:
            entry.unlink(missing_ok=True)
