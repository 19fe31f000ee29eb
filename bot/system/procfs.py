"""What the kernel tells of processes. Any of them may end at any moment, and then counts for nothing."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import psutil
from psutil import Process

_LISTS_CHILDREN = Path("/proc/thread-self/children").exists()
_unless_gone = contextlib.suppress(psutil.Error, OSError)
_NEGLIGIBLE = 16 * 2**20  # bytes that may be counted twice


def group_members(group: int) -> list[Process]:
    members = []
    for pid in psutil.pids():
        with _unless_gone:
            if os.getpgid(pid) == group:
                members.append(Process(pid))
    return members


def descendants(pid: int) -> list[Process]:
    """With the process itself, and parents before their children."""
    tree = []
    with _unless_gone:
        tree.append(Process(pid))
    for process in tree:
        tree += _children(process)
    return tree


def _children(process: Process) -> list[Process]:
    """psutil reads every process on the machine for this, which takes as long as a turn of calls."""
    children = []
    with _unless_gone:
        if not _LISTS_CHILDREN:
            return process.children()
        for listing in Path(f"/proc/{process.pid}/task").glob("*/children"):
            with _unless_gone:
                for child in listing.read_text().split():
                    with _unless_gone:
                        children.append(Process(int(child)))
    return children


def threads(process: Process) -> list[int]:
    with _unless_gone:
        return [thread.id for thread in process.threads()]
    return []


def is_alive(process: Process) -> bool:
    return _status(process.pid) not in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)


def is_running(process: Process) -> bool:
    """A thread of it has a core, or is waiting for one."""
    return any(_status(thread) == psutil.STATUS_RUNNING for thread in threads(process))


def _status(task: int) -> str:
    with _unless_gone:
        return Process(task).status()
    return psutil.STATUS_DEAD


def handles(process: Process) -> int:
    """Descriptors and threads."""
    with _unless_gone:
        return process.num_fds() + process.num_threads()
    return 0


def mapped_files(process: Process) -> set[Path]:
    with _unless_gone:
        return {Path(mapping.path) for mapping in process.memory_maps() if mapping.path.startswith("/")}
    return set()


def resident_bytes(process: Process) -> int:
    with _unless_gone:
        return process.memory_info().rss
    return 0


def proportional_bytes(process: Process) -> int:
    """A shared page is split among its users. A process that hides its page tables counts in full."""
    with _unless_gone:
        return process.memory_full_info().pss
    return resident_bytes(process)


def allocated_bytes(process: Process) -> int:
    """What is resident, apart from mapped files."""
    return _status_bytes(process, "RssAnon") + _status_bytes(process, "RssShmem")


def peak_bytes(process: Process) -> int:
    return _status_bytes(process, "VmHWM")


def reset_peak(process: Process) -> None:
    with _unless_gone:
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")


def _status_bytes(process: Process, field: str) -> int:
    """For the fields that psutil lacks."""
    with _unless_gone:
        if match := re.search(rf"^{field}:\s*(\d+)".encode(), Path(f"/proc/{process.pid}/status").read_bytes(), re.M):
            return int(match[1]) * 1024
    return 0


class MemoryMeter:
    """The memory of a process and its descendants, with the pages that they share counted once.

    A child may come and go, so it takes samples. The kernel's own peak of each process covers the gaps.
    """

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
