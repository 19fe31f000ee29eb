"""The bot's end of a worker. Whatever comes back is untrusted: it is size-capped and validated."""

import contextlib
import json
import signal
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, ValidationError

from bench_suite.cases import Case
from bot.measure.adapters import ADAPTERS
from bot.measure.clock import Timed
from bot.measure.outputs import Arrays, Call
from bot.measure.subject import Subject
from bot.plan import Items, Record
from bot.processes.group import SideFailed
from bot.samples import Profile, Seconds, Stage, Turn

_MAX_LINE = 2**23  # a large model's profile


@dataclass(frozen=True)
class Limits:
    compile_seconds: float
    run_seconds: float
    memory_bytes: int


class _Refusal(Record):
    error: str | None = None


class _Prepared(Record):
    seconds: Seconds


class _Times(Record):
    nanoseconds: Turn


class _SentCall(Record):
    input_set: Annotated[int, Field(ge=0)]
    fits: Items[bool]


class _SentCalls(Record):
    calls: Items[_SentCall]


class _KernelCount(Record):
    kernels: Annotated[int, Field(ge=0, le=10**9)] | None


Reply = TypeVar("Reply", bound=Record)


class Worker:
    """Starts compiling at once. After that its process group is stopped, except while it answers a request."""

    def __init__(self, subject: Subject, case: Case, cores: Sequence[int], limits: Limits) -> None:
        self.timed: list[Timed] = []  # the turns after warming up
        self.is_sandboxed = subject.sandbox is not None
        self._limits = limits
        self._stage: Stage = "compile"
        self._received = bytearray()
        self._socket, theirs = socket.socketpair()
        with theirs:
            self.group = subject.start(case, theirs.fileno(), limits.memory_bytes)
        self._send(
            limits.compile_seconds,
            do="prepare",
            cores=list(cores),
            backend=str(ADAPTERS.get(subject.backend, subject.backend)),
            checkout=subject.checkout and str(subject.checkout),
            model=str(case.model),
            inputs=[str(path) for path in case.inputs],
            options=dict(subject.options),
            planted=subject.planted,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.group.close()
        self._socket.close()

    def await_compiled(self) -> float:
        """The seconds that `prepare` took."""
        seconds = self._reply(_Prepared).seconds
        self.group.send_signal(signal.SIGSTOP)
        self._stage = "run"
        return seconds

    def run(self, calls: int, *, warming_up: bool = False) -> list[int]:
        start = time.perf_counter_ns()
        # Some backends compile on their first call.
        with self._turn(
            self._limits.compile_seconds if warming_up else self._limits.run_seconds, do="run", calls=calls
        ):
            times = self._reply(_Times).nanoseconds
            if not warming_up:
                self.timed.append(Timed(sum(times), time.perf_counter_ns() - start))
        if len(times) != calls:
            raise self._nonsense()
        return times

    def outputs(self, references: Sequence[Arrays]) -> list[Call]:
        """The first call on each input set, and then the call that differed most from those, if one did."""
        expected = [[[array.dtype.name, list(array.shape)] for array in arrays] for arrays in references]
        with self._turn(self._limits.run_seconds, do="outputs", expected=expected):
            calls = self._reply(_SentCalls).calls
            sets, all_sets = [call.input_set for call in calls], list(range(len(references)))
            if sets not in [all_sets, *([*all_sets, again] for again in all_sets)]:
                raise self._nonsense()
            return [Call(call.input_set, self._arrays(call.fits, references[call.input_set])) for call in calls]

    def count_kernels(self) -> int | None:
        """None without a working profile hook: the hook is optional, so its failure is not the row's."""
        with contextlib.suppress(SideFailed), self._turn(self._limits.compile_seconds, do="count_kernels"):
            return self._reply(_KernelCount).kernels
        return None

    def ask_hooks(self, what: Literal["describe", "profile"]) -> Profile:
        """The passes and their counts, or the kernels and their times."""
        with self._turn(self._limits.compile_seconds, do=what):
            return self._reply(Profile)

    @contextlib.contextmanager
    def _turn(self, timeout: float, **request: object) -> Iterator[None]:
        self._send(timeout, **request)
        self.group.send_signal(signal.SIGCONT)
        yield
        self.group.send_signal(signal.SIGSTOP)

    def _send(self, timeout: float, **request: object) -> None:
        self._timeout, self._deadline = timeout, time.monotonic() + timeout
        self._socket.settimeout(timeout)
        with contextlib.suppress(OSError):  # a dead worker is described when its reply doesn't come
            self._socket.sendall(json.dumps(request).encode() + b"\n")

    def _reply(self, kind: type[Reply]) -> Reply:
        while (end := self._received.find(b"\n")) < 0:
            if len(self._received) > _MAX_LINE:
                raise self._nonsense()
            self._receive()
        line = self._take(end + 1)
        try:
            if error := _Refusal.model_validate_json(line).error:
                raise self.group.fail(self._stage, error)
            return kind.model_validate_json(line)
        except ValidationError as error:
            raise self._nonsense() from error

    def _arrays(self, fits: list[bool], like: Arrays) -> list[np.ndarray | None]:
        if len(fits) != len(like):
            raise self._nonsense()
        return [
            np.frombuffer(self._take(array.nbytes), array.dtype).reshape(array.shape) if fit else None
            for fit, array in zip(fits, like, strict=True)
        ]

    def _take(self, size: int) -> bytearray:
        while len(self._received) < size:
            self._receive()
        data = self._received[:size]
        del self._received[:size]
        return data

    def _receive(self) -> None:
        self._socket.settimeout(0.5)
        while True:
            try:
                chunk = self._socket.recv(2**18)
            except TimeoutError:
                if self.group.exit_code() is not None:  # a child of the dead worker holds the connection open
                    raise self.group.fail(self._stage) from None
                if time.monotonic() > self._deadline:
                    raise self.group.fail(self._stage, f"hung: no answer in {self._timeout:g} s") from None
                continue
            except ConnectionError:
                chunk = b""
            if not chunk:
                raise self.group.fail(self._stage)
            self._received += chunk
            return

    def _nonsense(self) -> SideFailed:
        return self.group.fail(self._stage, "the worker sent a malformed reply")
