"""One side's build or worker under bubblewrap: it sees the system's programs, and the files that it is given."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench_suite.cache import cache_root
from bot.processes.janitor import scratch_directory

TRUSTED = "trusted"
_TMPFS_BYTES = 2**30
_MOST_TASKS = max(1024, 32 * (os.cpu_count() or 1))  # processes and threads

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Sandbox:
    owner: str  # code with one owner shares builds and download caches, and no other code does
    system: Sequence[Path]

    def confine(
        self, command: Command, cwd: Path, *, readable: Iterable[Path], writable: Iterable[Path], network: bool
    ) -> Command:
        """Untrusted code must not be able to replace any of these paths with a link, as the link would be followed."""
        return [
            *("bwrap", "--unshare-all", "--unshare-user", "--disable-userns", *(["--share-net"] if network else [])),
            *view([*self.system, *readable], writable),
            *("--chdir", cwd, "--", "prlimit", f"--nproc={_MOST_TASKS}", "--core=0", "--", *command),
        ]

    def tool_cache(self) -> Path:
        """The home folder of builds, where uv, ccache and the like keep files. It starts as a copy of the trusted."""
        folder = cache_root() / "tools" / self.owner
        trusted = folder.with_name(TRUSTED)
        if not folder.exists() and trusted.exists():
            with scratch_directory(cache_root() / "workers") as scratch:
                subprocess.run(["cp", "--archive", "--reflink=auto", trusted, scratch.path], check=True)
                (scratch.path / TRUSTED).rename(folder)
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        return folder


def view(readable: Iterable[Path], writable: Iterable[Path]) -> Command:
    """Options for bwrap. Files keep their paths, and whatever else can be written to is small and in memory."""
    options: list[str | Path] = ["--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
    for folder in ("/tmp", "/dev/shm"):
        options += ["--perms", "1777", "--size", str(_TMPFS_BYTES), "--tmpfs", folder]
    for option, paths in (("--ro-bind-try", readable), ("--bind", writable)):
        for path in dict.fromkeys(paths):
            options += ["--dir", path.parent, option, path, path]  # left to itself, bwrap makes parents private
    return [*options, "--remount-ro", "/dev", "--remount-ro", "/"]
