"""The options of `compile` and `backend.prepare`."""

import os
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import BaseModel, Field, NonNegativeInt, ValidationError, field_validator

from compiler.errors import InputError, unknown_name
from compiler.target import Precision, TargetName

MOST_THREADS = 256
_CHOICES = {"target": get_args(TargetName), "precision": get_args(Precision)}


class Options(BaseModel, frozen=True, extra="forbid"):
    shapes: dict[str, tuple[NonNegativeInt, ...]] = {}
    threads: Annotated[
        int, Field(ge=1, le=MOST_THREADS, default_factory=lambda: min(len(os.sched_getaffinity(0)), MOST_THREADS))
    ]
    target: TargetName = "host"
    precision: Precision = "fp32"
    opt_level: Annotated[int, Field(ge=0, le=3)] = 3
    disable: frozenset[str] = frozenset()
    records: Path | None = None

    @field_validator("disable", mode="before")
    @classmethod
    def _split_text(cls, names: Any) -> Any:
        return names.replace(",", " ").split() if isinstance(names, str) else names

    @field_validator("records")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.absolute()  # a later shape may be compiled from another working directory

    @field_validator("disable")
    @classmethod
    def _known_passes(cls, names: frozenset[str]) -> frozenset[str]:
        from compiler import passes

        if unknown := sorted(names.difference(passes.OPTIONAL)):
            raise ValueError(unknown_name("pass", unknown[0], passes.OPTIONAL))
        return names

    @property
    def enabled_passes(self) -> list[str]:
        from compiler import passes

        return [name for name, level in passes.LEVELS.items() if level <= self.opt_level and name not in self.disable]


def parse_options(given: dict[str, Any]) -> Options:
    """None stands for the default."""
    if unknown := [name for name in given if name not in Options.model_fields]:
        raise InputError(unknown_name("option", unknown[0], Options.model_fields))
    for option, valid in _CHOICES.items():
        if given.get(option) not in (None, *valid):
            raise InputError(unknown_name(option, given[option], valid))
    try:
        return Options.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"option {'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
        ) from None
