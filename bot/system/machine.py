"""What this machine lets us use."""

import contextlib
import os
import re
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from bot.core.samples import Machine

_CGROUPS = Path("/sys/fs/cgroup")
_GLANCE_TICKS = 3


def describe_machine() -> Machine:
    info = Path("/proc/cpuinfo").read_text()
    name = match[1] if (match := re.search(r"^model name\s*: (.+)", info, re.M)) else os.uname().machine
    vectors = " (AVX-512)" if " avx512f" in info else " (AVX2)" if " avx2" in info else ""
    return Machine(cpu=name + vectors, cores=len(usable_cores()))


def cpu_features() -> list[str]:
    match = re.search(r"^(?:flags|Features)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.M)
    return sorted(match[1].split()) if match else []


def usable_cores(avoiding: Collection[int] = ()) -> list[int]:
    """Best first: whole cores before their hyperthreads, and the highest first, as core 0 takes most interrupts."""
    allowed = sorted(os.sched_getaffinity(0), reverse=True)
    seen: set[str] = set()
    whole, hyperthreads = list[int](), list[int]()
    for core in allowed:
        siblings = _read(Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")) or str(core)
        (hyperthreads if siblings in seen else whole).append(core)
        seen.add(siblings)
    return sorted(whole + hyperthreads, key=lambda core: core in avoiding)[: cpu_quota()]


def busy_cores() -> set[int]:
    """Those that something else is using now, such as another perfbot, which prefers the same cores as this one."""

    def idle_ticks() -> dict[int, int]:
        lines = re.findall(r"^cpu(\d+)(?: \d+){3} (\d+) (\d+)", _read(Path("/proc/stat")), re.M)
        return {int(core): int(idle) + int(waiting) for core, idle, waiting in lines}

    before = idle_ticks()
    time.sleep(_GLANCE_TICKS / os.sysconf("SC_CLK_TCK"))
    return {core for core, ticks in idle_ticks().items() if ticks - before.get(core, 0) < _GLANCE_TICKS / 2}


def cpu_quota(cgroups: Path = _CGROUPS) -> int | None:
    """The whole cores that the cgroups allow, if they set a limit."""
    quotas = []
    for group in _own_cgroups(cgroups, "cpu"):
        version_1 = f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
        if match := re.fullmatch(r"(\d+) (\d+)", _read(group / "cpu.max") or version_1):
            quotas.append(max(1, int(match[1]) // int(match[2])))
    return min(quotas, default=None)


def usable_memory() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _own_cgroups(_CGROUPS, "memory"):
        limit = _read(group / "memory.max") or _read(group / "memory.limit_in_bytes")
        if limit.isdigit():
            limits.append(int(limit))
    return min(limits)


def _own_cgroups(cgroups: Path, controller: str) -> Iterator[Path]:
    """Ours and those above it, in versions 1 and 2."""
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (cgroups / controllers / level for level in (group, *group.parents))


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""
