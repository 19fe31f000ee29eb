"""One side's build or worker under bubblewrap: it sees the system's programs, and the files that it is given."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench_suite.cache import cache_root
from bot.system.janitor import scratch_directory
from bot.system.processes import ProcessGroup

TRUSTED = "trusted"
_TMPFS_BYTES = 2**30
_MOST_TASKS = max(1024, 32 * (os.cpu_count() or 1))  # processes and threads

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Sandbox:
    owner: str  # code with one owner shares builds and download caches, and no other code does
    system: Sequence[Path]

    def start(
        self,
        command: Command,
        *,
        cwd: Path,
        environment: Mapping[str, str],
        readable: Iterable[Path] = (),
        writable: Iterable[Path] = (),
        network: bool = False,
        pass_fds: Sequence[int] = (),
        memory_limit: int | None = None,
    ) -> ProcessGroup:
        """Untrusted code must not be able to replace any of these paths with a link, as the link would be followed.

        The environment is untrusted too, and is set last: with its PATH or LD_PRELOAD, a side would choose what runs
        as bwrap and prlimit.
        """
        confined: Command = [
            *("bwrap", "--unshare-all", "--unshare-user", "--disable-userns", *(["--share-net"] if network else [])),
            *view([*self.system, *readable], writable),
            *("--chdir", cwd, "--", "prlimit", f"--nproc={_MOST_TASKS}", "--core=0", "--"),
            *("env", "-i", "--", *(f"{name}={value}" for name, value in environment.items())),
            *("/bin/sh", "-c", 'exec "$@"', "sh", *command),  # env would take a path with = in it for a variable
        ]
        ours = {"PATH": os.environ["PATH"]}
        return ProcessGroup(
            confined, cwd=Path("/"), environment=ours, pass_fds=pass_fds, memory_limit=memory_limit, sandboxed=True
        )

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
