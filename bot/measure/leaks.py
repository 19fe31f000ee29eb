"""What a worker and its descendants hold on to between calls, and the children that never rest."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass

from psutil import Process

from bot.system.procfs import allocated_bytes, handles, is_running

STRETCHES = 3  # a leak grows in each of them; a cache or an allocator that is warming up doesn't
_LEAST_BYTES = 2**18  # in one stretch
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
