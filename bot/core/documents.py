"""Reading a stored JSON document, of samples or of the history, as untrusted data."""

import re
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from bot.core.errors import InputError
from bot.core.plan import Record
from bot.core.samples import Samples

MAX_BYTES = 128 * 2**20
TOO_LARGE = f"larger than the limit of {MAX_BYTES // 2**20} MB"
# Parsing costs up to 100 bytes a value and 300 a list, however few bytes they take in the file.
_MAX_VALUES, _MAX_LISTS = 25_000_000, 4_000_000

Document = TypeVar("Document", bound=Record)


def read_document(path: Path, label: str) -> bytes:
    """Enough of it to tell that it is too large."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{label} cannot be read: {error.strerror}") from error


def parse_document(data: bytes, model: type[Document], label: str, complaint: str) -> Document:
    """`complaint` follows the label if the document is not valid."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{label} is {TOO_LARGE}")
    if data.count(b",") > _MAX_VALUES or data.count(b"[") + data.count(b"{") > _MAX_LISTS:
        raise InputError(f"{label} is past the limit of {_MAX_VALUES:,} values or {_MAX_LISTS:,} lists")
    try:
        return model.model_validate_json(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{label} {complaint}: it is not UTF-8 text") from error
    except ValidationError as error:
        problems = error.errors()
        if any(each["loc"] == ("version",) and isinstance(each["input"], int) for each in problems):
            raise InputError(f"{label} is from a later release of perfbot: upgrade to read it") from error
        where = ".".join(map(str, problems[0]["loc"]))[:200] or "the file"
        raise InputError(f"{label} {complaint}: {where}: {problems[0]['msg']}") from error


def read_samples(path: Path) -> Samples:
    return parse_samples(read_document(path, str(path)), str(path))


def parse_samples(data: bytes, label: str) -> Samples:
    if re.match(rb'\{\s*"verdict"', data):
        raise InputError(f"{label} is a report from `--format json`, and samples come from `--save`")
    return parse_document(data, Samples, label, "does not hold perfbot samples")
