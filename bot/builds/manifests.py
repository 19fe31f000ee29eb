"""Where finished builds are kept."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel

from bench_suite.cache import cached_entry, mark_used, remove
from bench_suite.checksums import CHECKSUMS_FILE, extend_checksums, is_intact, write_checksums
from bot.builds.checkout import Checkout

_MANIFEST = "build.json"


class Manifest(BaseModel):
    """The cache entry only points at the build, which can't be moved, and is written once the build is whole."""

    home: Path
    dependencies: dict[str, str]
    period: tuple[float, float] = (0, 0)  # when the build ran, in seconds since the epoch


def stored_build(key: str, checkout: Checkout, make: Callable[[], Manifest]) -> Manifest:
    """The build with this key, made now if need be."""

    def fill(entry: Path) -> None:
        start = time.time()
        manifest = make().model_copy(update={"period": (start, time.time())})
        write_checksums(manifest.home)
        (entry / _MANIFEST).write_text(manifest.model_dump_json())
        checkout.home.keep()

    def is_usable(entry: Path) -> bool:
        manifest = _read(entry)
        home = manifest.home
        if not all(manifest.period):  # an earlier release's, so what it wrote elsewhere can't be told
            return False
        if home.parent != checkout.home.path.parent:  # the cache was moved or copied
            return False
        mark_used(home)
        if not (is_whole := is_intact(home)):
            forget_build(home)
        return is_whole

    manifest = _read(cached_entry("builds", key, fill, is_usable))
    checkout.held.callback(_checksum_bytecode, manifest.home)
    return manifest


def forget_build(home: Path) -> None:
    """It is made again when it is next needed, and evicted first."""
    remove(home / CHECKSUMS_FILE)


def abandoned_homes(builds: Path) -> list[Path]:
    """Checkouts that no finished build lives in. For a cache that nothing is using."""
    kept = set()
    for manifest in builds.glob(f"*/{_MANIFEST}"):
        with contextlib.suppress(OSError, ValueError):
            kept.add(_read(manifest.parent).home.name)
    return [home for home in builds.glob("files/*") if home.name not in kept]


def _checksum_bytecode(home: Path) -> None:
    """The workers have written some, and the next run's will load it."""
    with contextlib.suppress(OSError):  # a full disk must not cost the run its result
        extend_checksums(home, ".pyc")


def _read(entry: Path) -> Manifest:
    return Manifest.model_validate_json((entry / _MANIFEST).read_bytes())
