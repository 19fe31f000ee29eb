"""Files that hold one versioned JSON object on each line."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from compiler.errors import InputError

FORMAT_VERSION = 1
SIZE_LIMIT = 16 << 20


class Line(BaseModel, frozen=True):
    """Fields that a later release adds are passed over."""

    version: int


_Line = TypeVar("_Line", bound=Line)


def read_lines(path: Path, kind: type[_Line]) -> Iterator[tuple[str, _Line]]:
    """Each line's text and meaning. A last line that a kill has torn is left out."""
    try:
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
        if len(data) > SIZE_LIMIT:
            raise InputError(f"{path} is larger than the limit of {SIZE_LIMIT >> 20} MiB")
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
            if (version := Line.model_validate_json(text).version) > FORMAT_VERSION:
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
