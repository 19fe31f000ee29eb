"""Generates the native loop that runs a model's steps on a pool of threads.

Each thread owns an equal, contiguous share of a step's tasks, so the same rows tend to stay on the same core. When it
has finished, it steals from the far end of the others' shares. A step ends when its tasks are done, not when every
thread has shown up, so a thread that is asleep or descheduled delays nobody.
"""

import platform
from enum import IntEnum
from typing import Any

from llvmlite import ir

from compiler.ir.graph import INT32, UINT8
from compiler.llvm.address import Address
from compiler.llvm.emitter import KERNEL_SIGNATURE, Emitter
from compiler.llvm.values import INDEX, POINTER, Index, Value, call_external, llvm_type
from compiler.target import CACHE_LINE, GENERIC

LINE = CACHE_LINE // INDEX.itemsize  # words


class State(IntEnum):
    """Positions in the pool's array of words. Those that change during a run have a cache line each."""

    STEPS = 0
    STEP_COUNT = 1
    COUNTERS = 2  # for each step, a line for each thread's claims and one for the tasks done
    CLOCKS = 3  # a timespec before the first step and after each, when profiling
    FAILED_STEP = 4  # counted from 1
    SCRATCH = 5
    SCRATCH_BYTES = 6  # for each thread
    RUN = LINE  # odd while a run is open to workers, negative to stop them
    WORKING = 2 * LINE
    SLEEPING = 3 * LINE
    SEMAPHORE = 4 * LINE
    WORDS = 5 * LINE


STEP_WORDS = 3  # function, operands, tasks
_SPINS = 20_000  # some hundreds of microseconds: longer than the gap between two calls from Python
_STOLEN = 1 << 32  # a claim counter holds the owner's claims in its low half and the thieves' in its high half
_STOPPED = -(1 << 62)  # at exit a daemon thread may still be making runs, which must not count it up to 0
_CLOCK_MONOTONIC = 1


def scheduler_module(threads: int) -> Any:
    """Exports `run(state, is_profiling)`, `serve(state, thread)` and `stop(state, _)`."""
    module = ir.Module()
    for name, write in ("run", _Writer.run), ("serve", _Writer.serve), ("stop", _Writer.stop):
        code = Emitter(module, name, GENERIC, ir.FunctionType(llvm_type(INDEX), [POINTER, llvm_type(INDEX)]))
        write(_Writer(code, threads))
        code.finish()
    return module


class _Writer:
    def __init__(self, code: Emitter, threads: int) -> None:
        self.code, self.threads, self.state = code, threads, code.words

    def run(self) -> None:
        code, state = self.code, self.state
        (state + State.FAILED_STEP).store(code.index(0))
        if self.threads > 1:
            counters = code.pointer(state + State.COUNTERS, INDEX)
            with code.loop(0, (state + State.STEP_COUNT).load() * (self.threads + 1)) as line:
                (counters + line * LINE).store(code.index(0))
            self._update("add", state + State.RUN, 1)
            self._wake_sleepers()
        self._run_steps(code.index(0), is_profiling=code.number > 0)
        if self.threads > 1:
            self._update("add", state + State.RUN, 1)
            self._wait_until(state + State.WORKING, 0)  # or a straggler would meet the next run's counters
        code.result.set((state + State.FAILED_STEP).load())

    def serve(self) -> None:
        code, state = self.code, self.state
        served, spins = code.variable(code.index(0)), code.variable(code.index(0))
        with code.forever() as stopped:
            run = self._read(state + State.RUN)
            code.leave_if(run < 0, stopped)
            with code.when((run % 2).equals(1) & (run > served.get())):
                self._update("add", state + State.WORKING, 1)
                with code.when(self._read(state + State.RUN).equals(run)):
                    self._run_steps(code.number, is_profiling=None)
                self._update("sub", state + State.WORKING, 1)
                served.set(run)
                spins.set(0)
            self._pause()
            spins.set(spins.get() + 1)
            with code.when(spins.get() > _SPINS):
                self._update("add", state + State.SLEEPING, 1)
                with code.when(self._read(state + State.RUN).equals(run)):
                    self._call_libc("sem_wait", (state + State.SEMAPHORE).llvm)
                spins.set(0)

    def stop(self) -> None:
        self._update("xchg", self.state + State.RUN, _STOPPED)
        self._wake_sleepers()

    def _run_steps(self, thread: Value, is_profiling: Value | None) -> None:
        code = self.code
        steps = code.pointer(self.state + State.STEPS, INDEX)
        self._read_clock(is_profiling, 0)
        with code.loop(0, (self.state + State.STEP_COUNT).load()) as step:
            record = steps + step * STEP_WORDS
            if self.threads == 1:
                with code.loop(0, (record + 2).load()) as task:
                    self._run_task(record, step, thread, task)
            else:
                self._share_step(record, step, thread)
            self._read_clock(is_profiling, step + 1)

    def _share_step(self, record: Address, step: Value, thread: Value) -> None:
        code, threads, tasks = self.code, self.threads, (record + 2).load()
        counters = code.pointer(self.state + State.COUNTERS, INDEX) + step * ((threads + 1) * LINE)
        finished = code.variable(code.index(0))
        with code.loop(0, threads) as distance:
            owner, is_own = (thread + distance) % threads, distance.equals(0)
            first, end = ((tasks * share + (threads - 1)) // threads for share in (owner, owner + 1))
            with code.forever() as exhausted:
                claims = self._update("add", counters + owner * LINE, code.index(1).where(is_own, _STOLEN))
                taken, stolen = claims % _STOLEN, claims // _STOLEN
                code.leave_if(first + taken + stolen >= end, exhausted)
                self._run_task(record, step, thread, (first + taken).where(is_own, end - 1 - stolen))
                finished.set(finished.get() + 1)
        self._update("add", counters + threads * LINE, finished.get())
        self._wait_until(counters + threads * LINE, tasks)

    def _run_task(self, record: Address, step: Value, thread: Value, task: Value) -> None:
        builder = self.code.builder
        scratch = (
            self.code.pointer(self.state + State.SCRATCH, UINT8) + thread * (self.state + State.SCRATCH_BYTES).load()
        )
        function = builder.load(record.llvm, typ=KERNEL_SIGNATURE.as_pointer())
        failed = Value(
            builder,
            builder.call(function, [builder.load((record + 1).llvm, typ=POINTER), task.llvm, scratch.llvm]),
            INDEX,
        )
        with self.code.when(failed > 0):
            self._update("xchg", self.state + State.FAILED_STEP, step + 1)

    def _read_clock(self, is_profiling: Value | None, slot: Index) -> None:
        if is_profiling:
            with self.code.when(is_profiling):
                clock = self.code.pointer(self.state + State.CLOCKS, INDEX) + slot * 2
                self._call_libc("clock_gettime", llvm_type(INT32)(_CLOCK_MONOTONIC), clock.llvm)

    def _wake_sleepers(self) -> None:
        with self.code.loop(0, self._update("xchg", self.state + State.SLEEPING, 0)):
            self._call_libc("sem_post", (self.state + State.SEMAPHORE).llvm)

    def _wait_until(self, word: Address, wanted: Index) -> None:
        code = self.code
        spins = code.variable(code.index(0))
        with code.forever() as reached:
            code.leave_if(self._read(word).equals(wanted), reached)
            self._pause()
            spins.set(spins.get() + 1)
            with code.when(spins.get() > _SPINS // 10):  # the thread that we wait for may need this core
                self._call_libc("sched_yield")

    def _pause(self) -> None:
        if platform.machine() == "x86_64":
            call_external(self.code.builder, "llvm.x86.sse2.pause", ir.VoidType(), [])

    def _read(self, word: Address) -> Value:
        builder = self.code.builder
        return Value(builder, builder.load_atomic(word.llvm, "seq_cst", INDEX.itemsize, typ=llvm_type(INDEX)), INDEX)

    def _update(self, operation: str, word: Address, operand: Index) -> Value:
        """Atomic. Gives the value from before."""
        builder = self.code.builder
        return Value(builder, builder.atomic_rmw(operation, word.llvm, self.code.index(operand).llvm, "seq_cst"), INDEX)

    def _call_libc(self, name: str, *arguments: Any) -> None:
        call_external(self.code.builder, name, llvm_type(INT32), arguments)
