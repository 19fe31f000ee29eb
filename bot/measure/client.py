"""The bot's end of a worker: how it is started, and what it is asked. Its replies are untrusted, and are validated."""

import contextlib
import json
import math
import signal
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, JsonValue, ValidationError

from bench_suite.cases import Case
from bench_suite.random_outputs import fits
from bot.builds.isolation import UsedFiles
from bot.core.plan import Items, Keyed, Record
from bot.core.samples import Overwritten, Profile, Seconds, Stage, Turn
from bot.measure.adapters import ADAPTERS
from bot.measure.leaks import count_busy
from bot.measure.outputs import Call, Expected, Returned
from bot.system.processes import ProcessGroup, SideFailed
from bot.system.procfs import mapped_files
from bot.system.sandbox import Sandbox

_SHARE = 0.02  # of a turn
_JITTER = 1_000_000  # nanoseconds
_PER_VARYING_BYTE = 5  # nanoseconds; between calls, the worker works out how far outputs that differ are apart
_WORKER = Path(__file__).with_name("worker.py")
_CACHE_PLACES = ("XDG_CACHE_HOME", "HOME", "TMPDIR")  # wherever a backend caches, the other side won't find it
_MAX_LINE = 2**23  # a large model's profile


@dataclass(frozen=True)
class Timed:
    """One turn, in nanoseconds."""

    claimed: int
    seen: int


def doubt(head: Sequence[Timed], base: Sequence[Timed], varying_bytes: int) -> str | None:
    """Waking up and checking outputs is unclaimed time on both sides, so the base shows how much of it is honest.

    Noise only adds to it, and so the head's quiet turns are held against the base's noisy ones.
    """
    claimed, seen = (float(np.median(times)) for times in zip(*((t.claimed, t.seen) for t in head), strict=True))
    unclaimed, honest = ([turn.seen - turn.claimed for turn in turns] for turns in (head, base))
    allowed = 2 * np.quantile(honest, 0.9) + _SHARE * seen + _JITTER + _PER_VARYING_BYTE * varying_bytes
    if min(unclaimed) >= -_JITTER and np.quantile(unclaimed, 0.25) <= allowed:
        return None
    return f"its times can't be believed: it claimed {claimed / 1e6:.3g} ms for calls that took {seen / 1e6:.3g} ms"


@dataclass(frozen=True)
class Subject:
    """All that is needed to start a worker for one side of one row."""

    python: Path
    checkout: Path | None
    environment: Mapping[str, str]
    backend: str
    options: Mapping[str, JsonValue]
    cache: Path
    planted: float = 0.0
    sandbox: Sandbox | None = None

    def start(self, case: Case, connection: int, memory_limit: int) -> ProcessGroup:
        start: Callable[..., ProcessGroup] = ProcessGroup
        if self.sandbox:
            start = partial(self.sandbox.start, readable=self._readable(case), writable=[self.cache])
        return start(
            [self.python, "-I", "-u", _WORKER, str(connection)],
            cwd=self.cache,
            environment={**self.environment, **dict.fromkeys(_CACHE_PLACES, str(self.cache))},
            pass_fds=[connection],
            memory_limit=memory_limit,
        )

    def _readable(self, case: Case) -> list[Path]:
        """The questions, and not the answers."""
        model = sorted(set(case.model.parent.iterdir()) - set(case.references))
        return [_WORKER, *ADAPTERS.values(), *model, *case.inputs, *([self.checkout.parent] if self.checkout else [])]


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
    shapes: Items[Items[int] | None]  # None for an output that is not sent


class _SentCalls(Record):
    calls: Items[_SentCall]
    overwrites: Annotated[Items[Overwritten], Field(max_length=2)]


class _SentFiles(Record):
    modules: Keyed[str, Path]
    others: Items[Path]


class _KernelCount(Record):
    kernels: Annotated[int, Field(ge=0, le=10**9)] | None


Reply = TypeVar("Reply", bound=Record)


class Worker:
    """Starts compiling at once. After that its process group is stopped, except while it answers a request."""

    def __init__(self, subject: Subject, case: Case, cores: Sequence[int], limits: Limits, *, note_files: bool) -> None:
        self.timed: list[Timed] = []  # the turns after warming up
        self.is_sandboxed = subject.sandbox is not None
        self._limits, self._folder = limits, subject.cache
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
            random=list(case.spreads[0]),
            note_files=note_files,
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

    def run_refilled(self) -> None:
        """One untimed call, on new values in the arrays of the call before it."""
        with self._turn(self._limits.run_seconds, do="refill"):
            self._reply(_Refusal)
        self.run(1, warming_up=True)

    def outputs(self, expected: Sequence[Sequence[Expected]]) -> Returned:
        """The first call on each input set, and then for each set the outputs that differed most from those."""
        wanted = [[[each.dtype.name, each.dims] for each in outputs] for outputs in expected]
        with self._turn(self._limits.run_seconds, do="outputs", expected=wanted):
            reply = self._reply(_SentCalls)
            sets, all_sets = [call.input_set for call in reply.calls], list(range(len(expected)))
            if sets != all_sets + [again for again in all_sets if again in sets[len(all_sets) :]]:
                raise self._nonsense()
            calls = [Call(call.input_set, self._arrays(call.shapes, expected[call.input_set])) for call in reply.calls]
        return Returned(calls, reply.overwrites)

    def used_files(self) -> UsedFiles:
        with self._turn(self._limits.run_seconds, do="used_files"):
            sent = self._reply(_SentFiles)
        return UsedFiles(sent.modules, frozenset({*sent.others, *self.mapped_files()}))

    def mapped_files(self) -> set[Path]:
        return {path for process in self.group.processes() for path in mapped_files(process)}

    def busy_children(self) -> int:
        """How many keep running while there is nothing to do."""
        self.group.send_signal(signal.SIGCONT)
        count = count_busy(self.group.children())
        self.group.send_signal(signal.SIGSTOP)
        return count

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
                raise self._fail(error)
            return kind.model_validate_json(line)
        except ValidationError as error:
            raise self._nonsense() from error

    def _arrays(self, shapes: list[list[int] | None], expected: Sequence[Expected]) -> list[np.ndarray | None]:
        if len(shapes) != len(expected):
            raise self._nonsense()
        return [
            None if shape is None else self._array(shape, like) for shape, like in zip(shapes, expected, strict=True)
        ]

    def _array(self, shape: list[int], like: Expected) -> np.ndarray:
        if not fits(shape, like.dims):
            raise self._nonsense()
        return np.frombuffer(self._take(math.prod(shape) * like.dtype.itemsize), like.dtype).reshape(shape)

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
                    raise self._fail() from None
                if time.monotonic() > self._deadline:
                    raise self._fail(f"hung: no answer in {self._timeout:g} s") from None
                continue
            except ConnectionError:
                chunk = b""
            if not chunk:
                raise self._fail()
            self._received += chunk
            return

    def _nonsense(self) -> SideFailed:
        return self._fail("the worker sent a malformed reply")

    def _fail(self, message: str | None = None) -> SideFailed:
        return self.group.fail(self._stage, message, self._folder)
