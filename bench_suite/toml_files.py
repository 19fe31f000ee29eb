"""Read a TOML file into a pydantic model, with errors that a person can act on."""

import io
import re
import reprlib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bench_suite.errors import SuiteError, suggest
from bench_suite.values import MAX_DEPTH, QUOTED_LENGTH, TOO_DEEP, check_value

MAX_TOML_BYTES = 1 << 20
# tomllib's time and memory grow with the square of a dotted key's length, so a long one is refused unparsed.
_LONG_DOTTED_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")

Model = TypeVar("Model", bound=BaseModel)


def read_toml(path: Path, model: type[Model], label: str | None = None) -> Model:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise SuiteError(f"{label or path}: {error.strerror}") from error
    return parse_toml(data, model, label or str(path))


def parse_toml(data: bytes, model: type[Model], label: str) -> Model:
    """Validate `data`; `label` names it in errors. Unknown keys are errors at every level."""
    try:
        return model.model_validate(_document(data), extra="forbid")
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and the misspelling is the cause.
        problem = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise SuiteError(f"{label}: {_describe(problem, model)}") from error
    except ValueError as error:
        raise SuiteError(f"{label}: {error}") from error


def _document(data: bytes) -> dict[str, object]:
    if len(data) > MAX_TOML_BYTES:
        raise ValueError(f"larger than the limit of {MAX_TOML_BYTES >> 20} MiB")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise ValueError("not UTF-8 text; save it as UTF-8") from error
    if _LONG_DOTTED_KEY.search(text):
        raise ValueError(TOO_DEEP)
    try:
        document = tomllib.loads(text)
    except RecursionError as error:
        raise ValueError(TOO_DEEP) from error
    except ValueError as error:
        # As Python spells it, a line shows its no-break spaces and other invisible characters.
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        raise ValueError(f"not valid TOML: {error}: {line[:QUOTED_LENGTH]!r}") from error
    check_value(document)
    return document


def _describe(problem: ErrorDetails, model: type[BaseModel]) -> str:
    location, message = problem["loc"], problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        location, key = location[:-1], str(location[-1])[:QUOTED_LENGTH]
        message = f"unknown key {key!r}; {suggest(key, _keys_at(model, location))}"
    elif problem["type"] == "missing":
        location, message = location[:-1], f"the key {location[-1]!r} is missing"
    elif problem["type"] not in ("value_error", "too_long"):
        message += f", not {reprlib.repr(problem['input'])}"
    parts = (f" #{part + 1}" if isinstance(part, int) else f", {part[:QUOTED_LENGTH]}" for part in location)
    place = "".join(parts).removeprefix(", ")
    return f"{place}: {message}" if place else message


def _keys_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        if isinstance(part, str) and part in model.model_fields:
            model = next(_models_in(model.model_fields[part].annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
