"""Where the compiler keeps files, how it writes them whole, and how it reads those with a JSON object on each line."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from pathlib import Path
from typing import BinaryIO, TypeVar

import platformdirs
from pydantic import BaseModel, ValidationError

from compiler.errors import InputError

LINES_VERSION = 1
LINES_SIZE_LIMIT = 16 << 20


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


class Line(BaseModel, frozen=True):
    """Fields that a later release adds are passed over."""

    version: int


_Line = TypeVar("_Line", bound=Line)


def read_lines(path: Path, kind: type[_Line]) -> Iterator[tuple[str, _Line]]:
    """Each line's text and meaning. A last line that a kill has torn is left out."""
    try:
        with path.open("rb") as file:
            data = file.read(LINES_SIZE_LIMIT + 1)
        if len(data) > LINES_SIZE_LIMIT:
            raise InputError(f"{path} is larger than the limit of {LINES_SIZE_LIMIT >> 20} MiB")
        lines = data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
    for number, line in enumerate(lines, start=1):
        # Joining files with `cat` leaves their byte order marks in the middle.
        if not (text := line.strip("\ufeff \t")):
            continue
        try:
            if (version := Line.model_validate_json(text).version) > LINES_VERSION:
                raise InputError(f"{path}, line {number}: format version {version} needs a newer onnx86")
            yield text, kind.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            if number == len(lines) and "EOF while parsing" in first["msg"]:
                return
            field = "".join(f"{part!r}: " for part in first["loc"][:2])
            reason = first["msg"].removeprefix("Value error, ").replace("at line 1 column", "at column")
            if first["type"] == "missing" and (near := get_close_matches(str(first["loc"][-1]), first["input"], n=1)):
                reason += f"; is {near[0]!r} meant for it?"
            raise InputError(f"{path}, line {number}: {field}{reason}") from None
