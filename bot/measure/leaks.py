"""What a worker and its descendants hold on to between calls, and the children that never rest."""

import itertools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from psutil import Process

from bot.judge.costs import has_risen
from bot.system.procfs import allocated_bytes, handles, is_running

STRETCHES = 3  # a leak grows in each of them; an allocator that is warming up doesn't
_LEAST_BYTES = 2**18  # in one stretch
_MOST_POOLED_HANDLES = 128
_FOLLOWING_SECONDS = 5
_LOOKS, _SECONDS_A_LOOK = 30, 0.01  # longer than a thread pool spins after a call


@dataclass(frozen=True)
class Holdings:
    calls: int  # made so far
    memory: int
    handles: int  # descriptors and threads

    @classmethod
    def of(cls, processes: Sequence[Process], calls: int) -> "Holdings":
        return cls(calls, sum(map(allocated_bytes, processes)), sum(map(handles, processes)))


def leaked_bytes(readings: Sequence[Holdings]) -> float:
    return _steady_growth([(each.calls, each.memory) for each in readings], _LEAST_BYTES)


def leaked_handles(readings: Sequence[Holdings]) -> float:
    return _steady_growth([(each.calls, each.handles) for each in readings], 1)


def follow_growth(head: list[Holdings], base: Sequence[Holdings], go_on: Callable[[int, int], Holdings]) -> None:
    """A cache or a pool that is filling looks like a leak. So this adds readings until it is full, or too large anyway.

    `go_on` takes the calls made so far and how many more to make, and gives the reading after them.
    """
    deadline = time.monotonic() + _FOLLOWING_SECONDS
    while time.monotonic() < deadline:
        first, *_, before, last = head
        is_too_large = []
        if has_risen("leaked_bytes", leaked_bytes(base), leaked_bytes(head)):
            is_too_large.append(has_risen("running_bytes", first.memory, last.memory))
        if has_risen("leaked_handles", leaked_handles(base), leaked_handles(head)):
            is_too_large.append(last.handles - first.handles > _MOST_POOLED_HANDLES)
        if not is_too_large or any(is_too_large):
            return
        head.append(go_on(last.calls, 2 * (last.calls - before.calls)))


def count_busy(children: Sequence[Process]) -> int:
    """Those that want a core at every look. Their CPU time would tell less, as it depends on the neighbours."""
    for _ in range(_LOOKS):
        if not (children := list(filter(is_running, children))):
            break
        time.sleep(_SECONDS_A_LOOK)
    return len(children)


def _steady_growth(readings: Sequence[tuple[int, int]], least: int) -> float:
    """For one call, in the stretch that grew least."""
    stretches = itertools.pairwise(readings)
    return min((new - old) / (end - start) if new - old >= least else 0 for (start, old), (end, new) in stretches)
