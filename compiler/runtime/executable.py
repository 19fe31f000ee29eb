"""A compiled model for one set of input shapes, loaded and ready to call."""

import os
import threading
import weakref
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from compiler.errors import InputError
from compiler.ir.graph import Array
from compiler.runtime.artifact import Artifact, Port
from compiler.runtime.native import Library
from compiler.runtime.pool import Pool
from compiler.target import require_features


class KernelProfile(TypedDict):
    name: str
    kind: str
    nodes: list[str]
    result: str
    flops: int
    bytes: int
    seconds: float


class Executable:
    """Inputs are copied into the arena and outputs out of it, so callers' arrays may have any strides."""

    def __init__(self, artifact: Artifact) -> None:
        manifest = artifact.manifest
        require_features(manifest.target, manifest.features)
        self.artifact = artifact
        self._library = Library(artifact.code, (step.symbol for step in manifest.steps))
        self._inputs, self._outputs = (
            [self._view(port) for port in ports] for ports in (manifest.inputs, manifest.outputs)
        )
        self._types = [(view.shape, view.dtype) for view in self._inputs]
        names = [port.name for port in manifest.inputs]
        self._fixed = [(names.index(name), bytes.fromhex(data)) for name, data in manifest.fixed_inputs.items()]
        self._start()
        _LIVE.add(self)

    def _view(self, port: Port) -> Array:
        return np.ndarray(port.shape, port.dtype, self.artifact.memory, port.offset)

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._pool: Pool | None = None

    def _new_pool(self) -> Pool:
        manifest, base = self.artifact.manifest, self.artifact.memory.ctypes.data
        steps = [
            (self._library.addresses[step.symbol], np.array(step.operands) + base, step.tasks)
            for step in manifest.steps
        ]
        self._pool = Pool(steps, manifest.threads, manifest.scratch_bytes)
        return self._pool

    def accepts(self, arrays: Sequence[Array]) -> bool:
        fits = [(array.shape, array.dtype) for array in arrays] == self._types
        return fits and all(arrays[at].tobytes() == data for at, data in self._fixed)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """`arrays` are in graph order, and have passed `accepts`."""
        with self._lock:
            self._execute(arrays, is_profiling=False)
            return [view.copy() for view in self._outputs]

    def profile(self, arrays: Sequence[Array], repeats: int) -> list[KernelProfile]:
        with self._lock:
            seconds = np.median(
                [self._execute(arrays, is_profiling=True).step_seconds() for _ in range(repeats)], axis=0
            )
        return [
            KernelProfile(
                name=step.nodes[0] if step.nodes else step.symbol,
                kind=step.kind,
                nodes=list(step.nodes),
                result=step.result,
                flops=step.flops,
                bytes=step.bytes,
                seconds=float(taken),
            )
            for step, taken in zip(self.artifact.manifest.steps, seconds, strict=True)
        ]

    def _execute(self, arrays: Sequence[Array], is_profiling: bool) -> Pool:
        for view, array in zip(self._inputs, arrays, strict=True):
            view[...] = array
        pool = self._pool or self._new_pool()
        failed = pool.run(is_profiling)
        if failed is not None:
            nodes = self.artifact.manifest.steps[failed].nodes
            raise InputError(f"node {', '.join(map(repr, nodes))}: an index is out of range")
        return pool


_LIVE: weakref.WeakSet[Executable] = weakref.WeakSet()


def _restart_after_fork() -> None:
    """The child has no workers, and a lock or a run may have been in the hands of another thread."""
    for executable in _LIVE:
        executable._start()


os.register_at_fork(after_in_child=_restart_after_fork)
