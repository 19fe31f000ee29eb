"""A child process and everything it starts, with a capped log and a memory limit."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from psutil import Process

from bench_suite.cache import cache_root
from bot.core.errors import DISK_FULL, RunError, is_disk_full
from bot.core.samples import MAX_LOG, MAX_MESSAGE, Failure, Stage
from bot.system import janitor
from bot.system.environment import scrub
from bot.system.procfs import MemoryMeter, descendants, group_members, is_alive, threads

_KEPT_BYTES = 4 * MAX_LOG  # more than is shown, so that a secret is scrubbed before the cut can split it
_LOG_LINES = 40
_WATCH_SECONDS = 0.05
_TIMED_WATCH_SECONDS = 0.25
_DYING_SECONDS = 10
# The command waits until the janitor knows of it. If the bot is killed before that, it never starts.
_GATE = ("/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "sh")
_ROOMY = 2**30  # bytes free. A program that found the disk full may have removed some files since
_ROOMY_INODES = 10_000
_MOST_OWN_BYTES = 4 * 2**30


class SideFailed(Exception):
    """One side's build or worker failed. The run goes on without it."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class ProcessGroup:
    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        cwd: Path,
        environment: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        memory_limit: int | None = None,
        sandboxed: bool = False,
    ) -> None:
        """In a sandbox or under a memory limit, descendants that leave the group still count as members."""
        self.memory = MemoryMeter(self.processes)
        self.is_timed = False  # so it is watched lightly
        self._sandboxed, self._has_strays = sandboxed, sandboxed or memory_limit is not None
        self._other_groups: set[int] = set()
        self._groups_lock = threading.Lock()
        self._signalled: list[Process] = []
        self._memory_due = 0.0
        self._log = b""
        self._memory_limit = memory_limit
        self._over_memory_limit = False
        self._closed = False
        self._process = subprocess.Popen(
            [*_GATE, *command],
            cwd=cwd,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        self.pid = self._process.pid
        janitor.watch_group(self.pid)
        with contextlib.suppress(OSError):  # if the machine runs out of memory, the kernel picks this one, not the bot
            Path(f"/proc/{self.pid}/oom_score_adj").write_text("1000")
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError), self._process.stdin as gate:
            gate.write(b"\n")
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send_signal(self, number: signal.Signals) -> None:
        if not self._closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, number)
            if self._has_strays and number != signal.SIGCONT:  # a search now would take time from a timed call
                self._signalled = self.processes()
                self._note_groups(self._signalled)
            for process in self._signalled:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(process.pid, number)

    def exit_code(self, timeout: float = 0) -> int | None:
        """None if it is still running after the time-out."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self._process.returncode

    def move_to(self, cores: Sequence[int]) -> None:
        """Every thread of every process in the group."""
        for process in self.processes():
            for thread in threads(process):
                with contextlib.suppress(OSError):
                    os.sched_setaffinity(thread, cores)

    def close(self) -> None:
        if self._closed:
            return
        self.send_signal(signal.SIGKILL)
        self._process.wait()
        deadline = time.monotonic() + _DYING_SECONDS
        # A sandbox's first process ends last. Until then, others could change files that the bot is about to read.
        while self._sandboxed and time.monotonic() < deadline and any(map(is_alive, group_members(self.pid))):
            time.sleep(0.002)
        janitor.forget_group(self.pid)
        self._closed = True
        self._watcher.join()
        for group in self._other_groups:  # if the first process has crashed, they are no longer its descendants
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
            janitor.forget_group(group)

    def fail(self, stage: Stage, message: str | None = None, own_folder: Path | None = None) -> SideFailed:
        """End the group and describe its failure; without a message, by how it exited."""
        message = message or self._describe_exit()
        self.close()
        log = "\n".join(scrub(self._log.decode(errors="replace")).splitlines()[-_LOG_LINES:])[-MAX_LOG:]
        if is_disk_to_blame(log + message, own_folder):
            raise RunError(f"the disk filled up during a {stage} step; free some space and run again")
        return SideFailed(Failure(stage=stage, message=scrub(message)[:MAX_MESSAGE], log=log))

    def processes(self) -> list[Process]:
        return descendants(self.pid) if self._process.returncode is None else []

    def children(self) -> list[Process]:
        """The descendants of the command. A sandbox has two processes of its own above that."""
        return self.processes()[3 if self._sandboxed else 1 :]

    def _note_groups(self, processes: Sequence[Process]) -> None:
        """So that they are ended too, even if the bot is killed. A sandbox sees to that itself."""
        groups = set()
        for process in () if self._sandboxed else processes:
            with contextlib.suppress(ProcessLookupError):
                groups.add(os.getpgid(process.pid))
        with self._groups_lock:
            for group in groups - self._other_groups - {self.pid}:
                janitor.watch_group(group)
                self._other_groups.add(group)
            for group in [group for group in self._other_groups - groups if not group_members(group)]:
                janitor.forget_group(group)  # its number may be given out again
                self._other_groups.remove(group)

    def _describe_exit(self) -> str:
        code = self.exit_code(timeout=2)
        if self._memory_limit and self._over_memory_limit:
            return f"out of memory: over the limit of {self._memory_limit / 2**30:.3g} GB"
        if code is None:
            return "closed its connection to the bot"
        if self._sandboxed and code - 128 in signal.valid_signals():  # as bwrap passes a signal on
            code = 128 - code
        if code == -signal.SIGKILL:
            return "killed, probably for lack of memory"
        return f"crashed: {signal.strsignal(-code)}" if code < 0 else f"exited with status {code}"

    def _watch(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            poller = select.poll()
            poller.register(pipe, select.POLLIN)
            last_reads = 32  # enough to empty the pipe; a process that left the group could keep it open for ever
            while last_reads:
                if poller.poll(_WATCH_SECONDS * 1000):
                    if not (chunk := os.read(pipe.fileno(), 2**16)):
                        return
                    self._log = (self._log + chunk)[-_KEPT_BYTES:]
                elif self._closed:
                    return
                last_reads -= self._closed
                if self._memory_limit and time.monotonic() >= self._memory_due:
                    self._check_memory(self._memory_limit)

    def _check_memory(self, limit: int) -> None:
        self._note_groups(self.processes())
        self.memory.sample(thorough=not self.is_timed)
        if self.memory.is_over(limit):
            self._over_memory_limit = True
            self.send_signal(signal.SIGKILL)
        self._memory_due = time.monotonic() + (_TIMED_WATCH_SECONDS if self.is_timed else _WATCH_SECONDS)


def is_disk_to_blame(output: str, own_folder: Path | None) -> bool:
    """A program's own word is not enough. One that had room, and filled it with its own files, is to blame itself."""
    folders = [cache_root()] if own_folder else [cache_root(), Path(tempfile.gettempdir())]
    is_full = is_disk_full(cache_root()) or (DISK_FULL in output and any(map(_is_tight, folders)))
    return is_full and not (own_folder and _size(own_folder) > _MOST_OWN_BYTES)


def _is_tight(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        status = os.statvfs(folder)
        is_short = status.f_bavail * status.f_frsize < _ROOMY or (status.f_files and status.f_favail < _ROOMY_INODES)
        return bool(is_short) and not status.f_flag & os.ST_RDONLY
    return False


def _size(folder: Path) -> int:
    total = 0
    for directory, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += Path(directory, name).lstat().st_blocks * 512
    return total
