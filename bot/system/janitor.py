"""Process groups and directories that must not outlive the bot, even if it is killed outright."""

import atexit
import contextlib
import functools
import json
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@functools.cache
def _sweeper() -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", Path(__file__).with_name("janitor_process.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    atexit.register(process.communicate)
    return process


def _tell(hold: bool, item: int | str) -> None:
    pipe = _sweeper().stdin
    assert pipe
    pipe.write(json.dumps([hold, item]).encode() + b"\n")


def watch_group(group: int) -> None:
    _tell(True, group)


def forget_group(group: int) -> None:
    _tell(False, group)


@dataclass
class Scratch:
    path: Path
    kept: bool = False

    def keep(self) -> None:
        self.kept = True
        _tell(False, str(self.path))


@contextlib.contextmanager
def scratch_directory(parent: Path) -> Iterator[Scratch]:
    """A new directory, removed at the end unless it is kept. All names have one length, so no side has longer paths."""
    scratch = Scratch(parent.absolute() / secrets.token_hex(8))
    _tell(True, str(scratch.path))
    try:
        scratch.path.mkdir(parents=True)
        yield scratch
    finally:
        if not scratch.kept:
            shutil.rmtree(scratch.path, ignore_errors=True)
            _tell(False, str(scratch.path))
