"""Where the compiler keeps files, and how it writes them."""

import uuid
from collections.abc import Iterable
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return platformdirs.user_cache_path("onnx86")


def replace_file(path: Path, parts: Iterable[bytes | memoryview]) -> None:
    """After a kill or on a full disk, `path` is as it was."""
    unfinished = path.with_name(f"{path.name}.{uuid.uuid4().hex}.part")
    try:
        with unfinished.open("wb") as file:
            file.writelines(parts)
        unfinished.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        unfinished.unlink(missing_ok=True)
