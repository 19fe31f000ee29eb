"""The memory of a process and its descendants, with the pages that they share counted once."""

import threading
from collections.abc import Callable, Sequence

from psutil import Process

from bot.system.procfs import peak_bytes, proportional_bytes, reset_peak, resident_bytes

_NEGLIGIBLE = 16 * 2**20  # bytes that may be counted twice


class MemoryMeter:
    """A child may come and go, so it takes samples. The kernel's own peak of each process covers the gaps."""

    def __init__(self, processes: Callable[[], Sequence[Process]]) -> None:
        self._processes = processes
        self._lock = threading.Lock()
        self._peak = 0

    def sample(self, *, thorough: bool = True) -> int:
        """The peak so far. A sample that isn't thorough takes too little time to disturb a timed call."""
        with self._lock:
            self._peak = max([self._peak, *map(peak_bytes, self._processes())])
            if thorough:
                self._peak = self._total_above(self._peak)
            return self._peak

    def is_over(self, limit: int) -> bool:
        return self._total_above(limit) > limit

    def restart(self) -> int:
        """Ends one peak, which it gives, and begins the next."""
        peak = self.sample()
        with self._lock:
            for process in self._processes():
                reset_peak(process)
            self._peak = 0
        return peak

    def _total_above(self, least: int) -> int:
        """The memory in use, or `least` if that is more."""
        resident = list(map(resident_bytes, self._processes()))
        if sum(resident) <= least or sum(resident) - max(resident) < _NEGLIGIBLE:
            return max(least, sum(resident))
        # A process that forks during one reading is counted twice in it.
        return max(least, min(self._proportional_total(), self._proportional_total()))

    def _proportional_total(self) -> int:
        """Slow, as the kernel walks the page tables."""
        return sum(map(proportional_bytes, self._processes()))
