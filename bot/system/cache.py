"""The cache's size limits. The least recently used folders go first, and none that a run is using."""

import contextlib
import fcntl
import math
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench_suite.cache import cache_root, eviction_lock, remove
from bench_suite.seals import sealed_size


@dataclass(frozen=True)
class Shelf:
    patterns: tuple[str, ...]
    most_folders: int
    most_bytes: int

    def folders(self) -> list[Path]:
        """The most recently used first."""
        dates = {}
        for pattern in self.patterns:
            for path in cache_root().glob(pattern):
                with contextlib.suppress(FileNotFoundError):  # a run has just removed its own
                    dates[path] = path.lstat().st_mtime_ns
        return sorted(dates, key=lambda path: -dates[path])

    def sizes(self) -> list[int]:
        return [size for size in map(sealed_size, self.folders()) if size is not None]


BUILDS = Shelf(("builds/files/*",), 12, 10 * 2**30)
MODELS = Shelf(("cases/*", "downloads/*"), 5000, 20 * 2**30)
_NOTES = Shelf(("hashes/*", "external-data/*", f"builds/{'?' * 32}"), 1000, 2**30)  # small, and quickly made again
_LEFTOVERS = Shelf(("workers/*",), 0, 0)  # as after a power cut
_SHELVES = (BUILDS, MODELS, _NOTES, _LEFTOVERS)


@contextlib.contextmanager
def cache_in_use() -> Iterator[None]:
    """Nothing that is made or used within this is evicted before it ends."""
    with eviction_lock():
        ticket = cache_root() / "locks" / f"run-{secrets.token_hex(8)}"
        held = ticket.open("x")
        fcntl.flock(held, fcntl.LOCK_EX)
    with held:
        try:
            yield
        finally:
            ticket.unlink(missing_ok=True)


def trim_cache() -> None:
    """For the end of a run, once it has used all that it needs."""
    with eviction_lock():
        _evict(_excess)


def clear_cache() -> bool:
    """Says whether a run was under way, whose folders have stayed."""
    with eviction_lock():
        if not (is_in_use := _evict(Shelf.folders)):
            remove(cache_root() / "builds" / "ccache")  # it is on no shelf, as it keeps to a limit of its own
    return is_in_use


def _evict(doomed: Callable[[Shelf], Iterable[Path]]) -> bool:
    """Says whether a run is under way."""
    in_use_from = min(_starts_of_runs(), default=math.inf)
    for shelf in _SHELVES:
        for folder in doomed(shelf):
            with contextlib.suppress(FileNotFoundError):
                if folder.lstat().st_mtime_ns < in_use_from:
                    remove(folder)
    return in_use_from < math.inf


def _excess(shelf: Shelf) -> Iterator[Path]:
    """Those past a limit, and those that were never finished."""
    count = total = 0
    for folder in shelf.folders():
        if (size := sealed_size(folder)) is not None:
            count, total = count + 1, total + size
        if size is None or count > shelf.most_folders or total > shelf.most_bytes:
            yield folder


def _starts_of_runs() -> Iterator[int]:
    """A ticket that can be locked was left by a run that was killed."""
    for ticket in (cache_root() / "locks").glob("run-*"):
        with contextlib.suppress(FileNotFoundError), ticket.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                ticket.unlink()
            except BlockingIOError:
                yield ticket.stat().st_mtime_ns
