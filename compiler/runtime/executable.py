"""A compiled model for one set of input shapes, loaded and ready to call."""

import os
import threading
import weakref
from collections.abc import Sequence
from itertools import accumulate
from typing import TypedDict

import numpy as np

from compiler.errors import InputError
from compiler.ir.graph import Array
from compiler.runtime.artifact import Artifact
from compiler.runtime.native import Library
from compiler.runtime.ports import DirectPort, open_port
from compiler.runtime.thread_pool import NativeCall, ThreadPool
from compiler.target import require_features

_LEAST_SHARED_FLOPS, _LEAST_SHARED_BYTES = 1 << 19, 1 << 16  # below both, a call is over before a worker could help


class KernelProfile(TypedDict):
    name: str
    kind: str
    nodes: list[str]
    result: str
    flops: int
    bytes: int
    seconds: float


def load_calls(artifact: Artifact) -> tuple[list[NativeCall], Array]:
    """Also gives the addresses of all steps' operands in a row, of which each call holds a part."""
    steps = artifact.manifest.steps
    library = Library(artifact.code, (step.symbol for step in steps))
    operands = np.array([offset for step in steps for offset in step.operands], np.int64) + artifact.memory.ctypes.data
    starts = accumulate((len(step.operands) for step in steps), initial=0)
    calls = [
        NativeCall(library, step.symbol, operands[start : start + len(step.operands)], step.tasks)
        for step, start in zip(steps, starts, strict=False)
    ]
    return calls, operands


class Executable:
    def __init__(self, artifact: Artifact) -> None:
        manifest = artifact.manifest
        require_features(manifest.target, manifest.features)
        self.artifact = artifact
        self._calls, operands = load_calls(artifact)
        self._inputs, self._outputs = (
            [open_port(port, artifact.memory, operands) for port in ports]
            for ports in (manifest.inputs, manifest.outputs)
        )
        self._direct_outputs = [port for port in self._outputs if isinstance(port, DirectPort)]
        self._types = [(port.shape, np.dtype(port.dtype)) for port in manifest.inputs]
        names = self.input_names = [port.name for port in manifest.inputs]
        self._fixed = [(names.index(name), bytes.fromhex(data)) for name, data in manifest.fixed_inputs.items()]
        self._start()
        _LIVE.add(self)

    def _start(self) -> None:
        self._lock = threading.Lock()
        self._pool: ThreadPool | None = None

    def _new_pool(self) -> ThreadPool:
        manifest = self.artifact.manifest
        flops, nbytes = sum(step.flops for step in manifest.steps), sum(step.bytes for step in manifest.steps)
        is_tiny = flops < _LEAST_SHARED_FLOPS and nbytes < _LEAST_SHARED_BYTES
        self._pool = ThreadPool(self._calls, 1 if is_tiny else manifest.threads, manifest.scratch_bytes)
        return self._pool

    def accepts(self, arrays: Sequence[Array]) -> bool:
        fits = [(array.shape, array.dtype) for array in arrays] == self._types
        return fits and (not self._fixed or all(arrays[at].tobytes() == data for at, data in self._fixed))

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """`arrays` are in graph order, and have passed `accepts`."""
        with self._lock:
            self._execute(arrays, is_profiling=False)
            return [port.take() for port in self._outputs]

    def profile(self, arrays: Sequence[Array], repeats: int) -> list[KernelProfile]:
        seconds = np.median([self.step_seconds(arrays) for _ in range(repeats)], axis=0)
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

    def step_seconds(self, arrays: Sequence[Array]) -> Array:
        with self._lock:
            pool = self._execute(arrays, is_profiling=True)
            for port in self._direct_outputs:
                port.take()
            return pool.step_seconds()

    def _execute(self, arrays: Sequence[Array], is_profiling: bool) -> ThreadPool:
        for port, array in zip(self._inputs, arrays, strict=True):
            port.put(array)
        for output in self._direct_outputs:
            output.open_result()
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
