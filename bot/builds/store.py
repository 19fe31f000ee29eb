"""Where finished builds are kept, and when they are let go."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO

from pydantic import BaseModel

from bench_suite.cache import COMPLETE_MARKER, cache_root, cached_entry
from bot.builds.checkout import Checkout

MOST_BUILDS = 12
MOST_BYTES = 10 * 2**30
_MANIFEST = "build.json"


class Manifest(BaseModel):
    """The cache entry only points at the build, which can't be moved, and is written once the build is whole."""

    home: Path
    dependencies: dict[str, str]
    size: int = 0  # bytes


def stored_build(key: str, checkout: Checkout, make: Callable[[], Manifest]) -> Manifest:
    """The build with this key, made now if need be. Nothing removes it while the checkout is in use."""
    fcntl.flock(checkout.held.enter_context(_lease(key)), fcntl.LOCK_SH)
    entry = cache_root() / "builds" / key
    if (entry / COMPLETE_MARKER).exists() and not (_read(entry).home / "env/bin/python").exists():
        (entry / COMPLETE_MARKER).unlink(missing_ok=True)  # the cache was moved, or partly deleted

    def fill(entry: Path) -> None:
        manifest = make()
        (entry / _MANIFEST).write_text(manifest.model_copy(update={"size": _size(manifest.home)}).model_dump_json())
        checkout.home.keep()

    (cached_entry("builds", key, fill) / _MANIFEST).touch()
    _prune()
    manifest = _read(entry)
    manifest.home.touch()  # the service trims its caches by last use
    return manifest


def abandoned_homes(builds: Path) -> list[Path]:
    """Checkouts that no finished build lives in. For a cache that nothing is using."""
    kept = set()
    for manifest in builds.glob(f"*/{_MANIFEST}"):
        with contextlib.suppress(OSError, ValueError):
            kept.add(_read(manifest.parent).home.name)
    return [home for home in builds.glob("files/*") if home.name not in kept]


def _prune() -> None:
    """The least recently used go first. Another run may be making or removing one meanwhile."""
    stored = []
    for path in (cache_root() / "builds").glob(f"*/{_MANIFEST}"):
        with contextlib.suppress(OSError, ValueError):
            stored.append((path.stat().st_mtime_ns, path.parent, _read(path.parent)))
    count = size = 0
    for _, entry, manifest in sorted(stored, key=lambda build: -build[0]):
        count, size = count + 1, size + manifest.size
        if count > MOST_BUILDS or size > MOST_BYTES:
            with _lease(entry.name) as lease, contextlib.suppress(BlockingIOError):
                fcntl.flock(lease, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (entry / COMPLETE_MARKER).unlink(missing_ok=True)
                # By name, as the manifest of a cache that was copied points into the original.
                with contextlib.suppress(RecursionError):  # one build's deep folders must not fail all later runs
                    shutil.rmtree(entry.parent / "files" / manifest.home.name, ignore_errors=True)
                shutil.rmtree(entry, ignore_errors=True)


def _lease(key: str) -> IO[str]:
    folder = cache_root() / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    return (folder / f"in-use-{key}.lock").open("a")


def _read(entry: Path) -> Manifest:
    return Manifest.model_validate_json((entry / _MANIFEST).read_bytes())


def _size(home: Path) -> int:
    return sum(Path(folder, name).lstat().st_size for folder, _, names in os.walk(home) for name in names)
