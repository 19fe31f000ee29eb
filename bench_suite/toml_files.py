"""Read a TOML file into a pydantic model, with errors that a person can act on."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bench_suite.errors import SuiteError, suggest

MAX_TOML_BYTES = 1 << 20

Model = TypeVar("Model", bound=BaseModel)


def read_toml(path: Path, model: type[Model]) -> Model:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise SuiteError(f"{path}: {error.strerror}") from error
    return parse_toml(data, model, str(path))


def parse_toml(data: bytes, model: type[Model], label: str) -> Model:
    """Validate `data`; `label` names it in errors. Unknown keys are errors at every level."""
    if len(data) > MAX_TOML_BYTES:
        raise SuiteError(f"{label}: larger than the limit of {MAX_TOML_BYTES >> 20} MiB")
    try:
        document = tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SuiteError(f"{label}: not UTF-8 text") from error
    except RecursionError as error:
        raise SuiteError(f"{label}: nested too deeply") from error
    except ValueError as error:
        raise SuiteError(f"{label}: not valid TOML: {error}") from error
    try:
        return model.model_validate(document, extra="forbid")
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and the misspelling is the cause.
        problem = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise SuiteError(f"{label}: {_describe(problem, model)}") from error


def _describe(problem: ErrorDetails, model: type[BaseModel]) -> str:
    location = problem["loc"]
    if problem["type"] == "extra_forbidden":
        location, key = location[:-1], str(location[-1])
        message = f"unknown key {key!r}; {suggest(key, _keys_at(model, location))}"
    else:
        message = problem["msg"].removeprefix("Value error, ")
    place = "".join(f" #{part + 1}" if isinstance(part, int) else f", {part}" for part in location)
    return f"{place.removeprefix(', ')}: {message}" if place else message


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
