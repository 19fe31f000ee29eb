"""Writing a file so that a reader, a kill or a full disk never meets half of it."""

import os
import shutil
from pathlib import Path

from bot.core.errors import InputError
from bot.core.samples import Samples
from bot.system.janitor import scratch_directory


def write_whole(path: Path, data: bytes) -> None:
    """If it fails, whatever was at `path` stays. A link there is followed, and a file keeps its mode."""
    if is_stream(path):
        path.write_bytes(data)
        return
    target = path.resolve()
    try:
        with scratch_directory(target.parent) as scratch, (scratch.path / "part").open("wb") as file:
            if target.exists():
                shutil.copymode(target, file.name)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
            (scratch.path / "part").replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def is_stream(path: Path) -> bool:
    """A pipe or a device, which must not be renamed over."""
    return path.is_fifo() or path.is_char_device()


def check_writable(path: Path) -> None:
    """Before minutes of measuring, not after."""
    if is_stream(path):
        return
    folder = path.resolve().parent
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot save to {path}: name a file in a folder that exists and can be written to")


def write_samples(samples: Samples, path: Path) -> None:
    write_whole(path, samples.model_dump_json().encode())
