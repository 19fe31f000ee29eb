"""One launch: a fresh process for each side, taking turns on the same cores."""

import contextlib
import math
import random
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench_suite.cases import Case
from bot.builds.isolation import UsedFiles
from bot.core.plan import ROLES, PlannedRow, Role
from bot.core.samples import Failure, SideRun
from bot.measure.client import Limits, Subject, Worker, doubt
from bot.measure.leaks import STRETCHES, Holdings, follow_growth, leaked_bytes, leaked_handles
from bot.measure.outputs import Checker, Returned
from bot.system.processes import SideFailed

_TURN_SECONDS = 0.02  # a machine's speed drifts within a second, so turns are short
_MIN_CALLS = 10  # so that a stall on one call in ten is in every launch
_SLOW_SIDE_SECONDS = 3.0  # unless those calls would take longer than this, and the head is plainly slower anyway
_MAX_ROUNDS = 60


@dataclass(frozen=True)
class Length:
    side_seconds: float
    most_calls_a_turn: int  # every call's time is stored


USUAL = Length(0.6, 16)  # beyond this, the luck of a launch outweighs the noise in its typical call
LONG = Length(1.2, 48)  # but a neighbour's bursts keep averaging out of the total


@dataclass(frozen=True)
class Track:
    """Where and on what a row's sides race."""

    row: PlannedRow
    case: Case
    cores: Sequence[int]  # all that are usable, best first
    limits: Limits
    length: Length = USUAL
    check_files: Callable[[Mapping[Role, UsedFiles]], None] | None = None  # called once both sides have run


def run_launch(
    track: Track, subjects: Mapping[Role, Subject], *, cold: bool, in_turn: bool = False
) -> tuple[dict[Role, SideRun], dict[Role, Failure]]:
    """If a side fails, the other runs to the end, so that the report can tell whose fault it is."""
    with started(track, subjects, cold=cold, in_turn=in_turn) as pair:
        return pair.finish(pair.take_turns(), cold=cold), pair.failures


@contextlib.contextmanager
def started(
    track: Track, subjects: Mapping[Role, Subject], *, cold: bool = False, in_turn: bool = False
) -> Iterator["Pair"]:
    """With `in_turn` the sides compile one after the other on the same cores, so their times compare fairly."""
    pair = Pair(track)
    with contextlib.ExitStack() as stack:
        pair.start(subjects, stack, cold=cold, in_turn=in_turn)
        yield pair
        mapped = [path for role, worker in pair.workers.items() for path in _mapped_from(worker, subjects[role].cache)]
    for path in mapped:
        if path.resolve() == path and path.is_file():  # the worker may have left a link in its place
            _move_to_fresh_pages(path)


def shape_of_launch(call_seconds: float, length: Length = USUAL, *, plainly_slower: bool = False) -> tuple[int, int]:
    """Rounds, and calls a turn. The rounds are even, so that each side goes first equally often."""
    calls = min(math.ceil(_TURN_SECONDS / call_seconds), length.most_calls_a_turn)
    fewest = min(_MIN_CALLS, _SLOW_SIDE_SECONDS / call_seconds if plainly_slower else math.inf) / calls
    rounds = min(max(length.side_seconds / (calls * call_seconds), fewest), _MAX_ROUNDS)
    return 2 * math.ceil(rounds / 2), calls


class Pair:
    """The workers of one launch. One that fails moves from `workers` to `failures`."""

    def __init__(self, track: Track) -> None:
        self.track = track
        self.workers: dict[Role, Worker] = {}
        self.failures: dict[Role, Failure] = {}
        self.compile_seconds: dict[Role, float] = {}
        self._compile_peaks: dict[Role, int] = {}
        self._holdings: dict[Role, list[Holdings]] = {role: [] for role in ROLES}

    def start(
        self, subjects: Mapping[Role, Subject], stack: contextlib.ExitStack, *, cold: bool, in_turn: bool
    ) -> None:
        """The sides load at once. For one thread, the second borrows a spare core and then joins the first.

        Wider rows stay where they start, as a thread pool may have pinned its own threads.
        """
        cores = self.track.cores[: self.track.row.threads]
        spare = self.track.cores[1:2] if len(cores) == 1 and not in_turn else []
        for role, own in zip(_shuffled(list(subjects)), (cores, spare or cores), strict=False):
            worker = Worker(
                subjects[role], self.track.case, own, self.track.limits, note_files=bool(self.track.check_files)
            )
            self.workers[role] = stack.enter_context(worker)
            if cold and not spare:  # a cold compile is timed, so it doesn't share its cores
                self._await_compiled()
        self._await_compiled()
        if spare:
            for worker in self.workers.values():
                worker.group.move_to(cores)

    def take_turns(self) -> dict[Role, list[list[int]]]:
        warm: dict[Role, float] = {}
        for role in _shuffled(list(self.workers)):
            with self.dropping_on_failure(role) as worker:
                times = worker.run(max(2, len(self.track.case.inputs)), warming_up=True)
                if min(times) / 1e9 < _TURN_SECONDS:  # or one preempted call would make the whole launch short
                    times += worker.run(2 * len(times))
                warm[role] = min(times) / 1e9
                self.compile_seconds[role] += (times[0] - min(times)) / 1e9  # some backends compile on their first call
                self._compile_peaks[role] = worker.group.memory.restart()
                worker.group.is_timed = True
        if not warm:
            return {}
        self._check_files()
        rounds, calls = shape_of_launch(
            max(warm.values()), self.track.length, plainly_slower=warm.get("head", math.inf) > 2 * warm.get("base", 0)
        )
        roles = list(self.workers)
        turns: dict[Role, list[list[int]]] = {role: [] for role in roles}
        orders = [roles, roles[::-1]] * (rounds // 2)
        random.shuffle(orders)
        ends = {rounds * stretch // STRETCHES for stretch in range(STRETCHES)}
        for done, order in enumerate(orders):
            if done in ends:
                self._read_holdings(done * calls)
            for role in order:
                if role in self.workers:
                    with self.dropping_on_failure(role) as worker:
                        turns[role].append(worker.run(calls))
        self._read_holdings(rounds * calls)
        return turns

    def finish(self, turns: Mapping[Role, list[list[int]]], *, cold: bool) -> dict[Role, SideRun]:
        checker, runs = Checker(self.track.case, self.track.row.tolerance), {}
        returned: dict[Role, Returned] = {}
        for role in [role for role in ROLES if role in self.workers]:
            with self.dropping_on_failure(role) as worker:
                running_bytes = worker.group.memory.sample()
                if role == "head" and "base" in runs:
                    follow_growth(self._holdings[role], self._holdings["base"], partial(_go_on, worker))
                if cold:
                    worker.run_refilled()
                returned[role] = worker.outputs(checker.expected)
                runs[role] = SideRun(
                    turns=turns[role],
                    compile_seconds=self.compile_seconds[role],
                    peak_bytes=max(self._compile_peaks[role], running_bytes),
                    running_bytes=running_bytes,
                    leaked_bytes=leaked_bytes(self._holdings[role]),
                    leaked_handles=leaked_handles(self._holdings[role]),
                    busy_children=worker.busy_children(),
                    check=checker.check(returned[role], returned.get("base") if role == "head" else None),
                    kernels=worker.count_kernels() if cold else None,  # last: profiling may slow what follows
                )
        if len(runs) == len(ROLES) and self.workers["head"].is_sandboxed:
            varying = checker.call_bytes if runs["head"].check.variation else 0
            head, base = self.workers["head"], self.workers["base"]
            if message := doubt(head.timed, base.timed, varying * len(turns["head"][0])):
                self.failures["head"] = Failure(stage="run", message=message)
                del runs["head"]
        return runs

    def _check_files(self) -> None:
        if not self.track.check_files:
            return
        used: dict[Role, UsedFiles] = {}
        for role in list(self.workers):
            with self.dropping_on_failure(role) as worker:
                used[role] = worker.used_files()
        if len(used) == len(ROLES):
            self.track.check_files(used)

    def _read_holdings(self, calls: int) -> None:
        for role, worker in self.workers.items():
            self._holdings[role].append(Holdings.of(worker.group.processes(), calls))

    def _await_compiled(self) -> None:
        for role in [role for role in self.workers if role not in self.compile_seconds]:
            with self.dropping_on_failure(role) as worker:
                self.compile_seconds[role] = worker.await_compiled()

    @contextlib.contextmanager
    def dropping_on_failure(self, role: Role) -> Iterator[Worker]:
        try:
            yield self.workers[role]
        except SideFailed as failed:
            self.failures[role] = failed.failure
            del self.workers[role]


def _go_on(worker: Worker, done: int, calls: int) -> Holdings:
    for start in range(0, calls, LONG.most_calls_a_turn):
        worker.run(min(calls - start, LONG.most_calls_a_turn), warming_up=True)
    return Holdings.of(worker.group.processes(), done + calls)


def _shuffled(roles: list[Role]) -> list[Role]:
    return random.sample(roles, len(roles))


def _mapped_from(worker: Worker, cache: Path) -> set[Path]:
    folder = cache.resolve()
    return {path for path in worker.mapped_files() if path.is_relative_to(folder)}


def _move_to_fresh_pages(path: Path) -> None:
    """A mapped file keeps its physical pages from launch to launch, and with them its luck in the CPU's caches."""
    copy = path.with_name(f"{random.getrandbits(64):x}")
    shutil.copy2(path, copy)
    copy.replace(path)
