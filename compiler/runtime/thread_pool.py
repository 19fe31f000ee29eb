"""The threads and the tables that the native scheduler works on."""

import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from compiler.errors import UnsupportedError
from compiler.ir.graph import Array
from compiler.llvm.machine_code import object_code
from compiler.runtime.memory import allocate
from compiler.runtime.native import Library, NativeFunction
from compiler.runtime.scheduler import LINE, State, scheduler_module
from compiler.target import GENERIC


@cache
def _scheduler(threads: int) -> Library:
    return Library(object_code(scheduler_module(threads), GENERIC), ["run", "serve", "stop"])


def _words(count: int) -> Array:
    return allocate(8 * count).view(np.int64)


@dataclass(frozen=True)
class NativeCall:
    library: Library
    symbol: str
    operands: Array  # their addresses, which are read on each run
    tasks: int


class ThreadPool:
    """Runs `steps` in order. One caller at a time."""

    def __init__(self, steps: Sequence[NativeCall], threads: int, scratch_bytes: int) -> None:
        self._steps = steps  # this and the arrays below are kept because native code holds their addresses
        self._table = np.array(
            [(step.library.addresses[step.symbol], step.operands.ctypes.data, step.tasks) for step in steps], np.int64
        )
        self._counters = _words(len(steps) * (threads + 1) * LINE)
        self._clocks = np.zeros((len(steps) + 1, 2), np.int64)
        state = self._state = _words(State.WORDS)
        self._scratch = allocate(threads * scratch_bytes)
        state[State.STEP_COUNT], state[State.SCRATCH_BYTES] = len(steps), scratch_bytes
        state[State.SCRATCH] = self._scratch.ctypes.data
        for word, table in (State.STEPS, self._table), (State.COUNTERS, self._counters), (State.CLOCKS, self._clocks):
            state[word] = table.ctypes.data
        self._address = state.ctypes.data
        ctypes.CDLL(None).sem_init(ctypes.c_void_p(state[State.SEMAPHORE :].ctypes.data), 0, 0)
        scheduler = _scheduler(threads)
        entries = scheduler.addresses
        self._run, serve = NativeFunction(entries["run"]), NativeFunction(entries["serve"])
        workers: list[threading.Thread] = []
        weakref.finalize(self, _stop, scheduler, state, workers, os.getpid())  # also if only some of them start
        for at in range(1, threads):
            worker = threading.Thread(target=serve, args=(self._address, at), name="onnx86", daemon=True)
            try:
                worker.start()
            except RuntimeError as error:
                raise UnsupportedError(f"only {at} of {threads} threads can be started; ask for fewer") from error
            workers.append(worker)

    def run(self, is_profiling: bool = False) -> int | None:
        """Gives the position of a step that failed."""
        failed: int = self._run(self._address, is_profiling)
        return failed - 1 if failed else None

    def step_seconds(self) -> Array:
        """Of the last profiled run."""
        return np.asarray(np.diff(self._clocks, axis=0) @ [1, 1e-9])


def _stop(scheduler: Library, state: Array, workers: list[threading.Thread], owner: int) -> None:
    if os.getpid() == owner:  # a forked child has none of these threads
        NativeFunction(scheduler.addresses["stop"])(state.ctypes.data, 0)
        for worker in workers:
            worker.join()
