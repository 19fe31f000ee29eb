"""The cache's size limits. The least recently used folders go first, and none that a run is using."""

import contextlib
import fcntl
import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench_suite.cache import cache_root, eviction_lock, remove
from bench_suite.checksums import finished_size

_CLOCKS_APART = 60  # seconds between a file server's clock and ours


@dataclass(frozen=True)
class Quota:
    patterns: tuple[str, ...]
    most_folders: float
    most_bytes: int

    def folders(self, root: Path | None = None) -> list[Path]:
        """The most recently used first. A date that a build has set in the future counts as the oldest."""
        dates, latest = {}, time.time() + _CLOCKS_APART
        for pattern in self.patterns:
            for path in (root or cache_root()).glob(pattern):
                with contextlib.suppress(FileNotFoundError):  # a run has just removed its own
                    dates[path] = date if (date := path.lstat().st_mtime) <= latest else 0
        return sorted(dates, key=lambda path: -dates[path])

    def sizes(self) -> list[int]:
        return [size for size in map(finished_size, self.folders()) if size is not None]

    def excess(self, root: Path | None = None, size_of: Callable[[Path], int | None] = finished_size) -> Iterator[Path]:
        """The folders that are past a limit, and those without a size, which were never finished."""
        count = total = 0
        for folder in self.folders(root):
            if (size := size_of(folder)) is not None:
                count, total = count + 1, total + size
            if size is None or count > self.most_folders or total > self.most_bytes:
                yield folder


BUILDS = Quota(("builds/files/*",), 12, 10 * 2**30)
MODELS = Quota(("cases/*", "downloads/*"), 5000, 20 * 2**30)
_NOTES = Quota(("hashes/*", "external-data/*", f"builds/{'?' * 32}"), 1000, 2**30)  # small, and quickly made again
_LEFTOVERS = Quota(("workers/*",), 0, 0)  # as after a power cut
_QUOTAS = (BUILDS, MODELS, _NOTES, _LEFTOVERS)
ALL_FOLDERS = tuple(pattern for quota in _QUOTAS for pattern in quota.patterns)


@contextlib.contextmanager
def cache_in_use() -> Iterator[None]:
    """Nothing that is made or used within this is evicted before it ends."""
    with eviction_lock():
        marker = cache_root() / "locks" / f"run-{secrets.token_hex(8)}"
        held = marker.open("x")
        fcntl.flock(held, fcntl.LOCK_EX)
    with held:
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)


def trim_cache() -> None:
    """For the end of a run, once it has used all that it needs."""
    with eviction_lock():
        _evict(Quota.excess)


def clear_cache() -> bool:
    """Says whether a run was under way, whose folders have stayed."""
    with eviction_lock():
        if not (is_in_use := _evict(Quota.folders)):
            remove(cache_root() / "builds" / "ccache")  # it has no quota, as it keeps to a limit of its own
    return is_in_use


def _evict(doomed: Callable[[Quota], Iterable[Path]]) -> bool:
    """Says whether a run is under way."""
    in_use_from = min(_starts_of_runs(), default=math.inf)
    for quota in _QUOTAS:
        for folder in doomed(quota):
            with contextlib.suppress(FileNotFoundError):
                if folder.lstat().st_mtime_ns < in_use_from:
                    remove(folder)
    return in_use_from < math.inf


def _starts_of_runs() -> Iterator[int]:
    """A marker that can be locked was left by a run that was killed."""
    for marker in (cache_root() / "locks").glob("run-*"):
        with contextlib.suppress(FileNotFoundError), marker.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                marker.unlink()
            except BlockingIOError:
                yield marker.stat().st_mtime_ns
