"""What the kernel tells of processes. Each is named by its folder in /proc, and may end at any moment."""

import contextlib
import os
import re
from pathlib import Path


def group_members(group: int) -> list[Path]:
    members = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(process.name)) == group:
                members.append(process)
    return members


def descendants(pid: int) -> list[Path]:
    """With the process itself."""
    tree = [Path(f"/proc/{pid}")]
    for process in tree:
        for thread in threads(process):
            with contextlib.suppress(OSError):
                tree += [Path("/proc", child) for child in (thread / "children").read_text().split()]
    return tree


def threads(process: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return list((process / "task").iterdir())
    return []


def is_alive(process: Path) -> bool:
    with contextlib.suppress(OSError):
        return (process / "stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    return False


def memory(process: Path, field: str) -> int:
    """Bytes: VmRSS is now and VmHWM the peak. Zero once the process is gone."""
    with contextlib.suppress(OSError):
        if match := re.search(rf"^{field}:\s*(\d+)".encode(), (process / "status").read_bytes(), re.M):
            return int(match[1]) * 1024
    return 0


def mapped_files(process: Path) -> set[Path]:
    with contextlib.suppress(OSError):
        lines = (process / "maps").read_text(errors="replace").splitlines()
        return {Path(line.split(maxsplit=5)[-1]) for line in lines}
    return set()
