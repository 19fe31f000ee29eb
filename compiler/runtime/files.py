"""Where the compiler keeps files, and how it writes them."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import platformdirs


def cache_folder() -> Path:
    try:
        return platformdirs.user_cache_path("onnx86")
    except RuntimeError:
        raise FileNotFoundError("there is no home folder to keep the cache in; set XDG_CACHE_HOME") from None


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write. After a kill or on a full disk, `path` is as it was."""
    final = Path(os.path.realpath(path))  # a link stays a link
    unfinished = final.parent / f"{uuid.uuid4().hex}.part"
    try:
        if path.exists() and not path.is_file():  # such as /dev/null or a pipe, which must not be renamed over
            with path.open("wb") as file:
                yield file
            return
        with unfinished.open("wb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(final, unfinished)
            yield file
        unfinished.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            unfinished.unlink()
