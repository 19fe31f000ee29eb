"""Suite files: which models to race, and at what size, thread count and precision."""

import re
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from bench_suite.errors import SuiteError, suggest
from bench_suite.toml_files import read_toml
from bench_suite.values import QUOTED_LENGTH

BUNDLED = Path(__file__).parent / "bundled"
MAX_ROWS = 2000
ZOO_PREFIX = "zoo:"
HUB_PREFIX = "hf://"
URL_PREFIXES = ("https://", "http://")

Precision = Literal["fp32", "fp16", "bf16", "int8"]
Count = Annotated[int, Field(strict=True, ge=1, lt=2**31)]
Location = Annotated[str, Field(min_length=1, max_length=4096)]


class Row(BaseModel):
    """One line of the report. docs/reference/models.md describes each key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    source: Location
    sha256: str | None = None
    batch: Count = 1
    dims: dict[str, Annotated[int, Field(strict=True, ge=0, lt=2**31)]] = {}
    inputs: tuple[Location, ...] = ()
    threads: Count = 1
    precision: Precision = "fp32"
    options: dict[str, JsonValue] = {}
    tolerance: Annotated[float, Field(strict=True, gt=0, lt=1)] | None = None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        # Names go into tables, file names and `--models a,b`.
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
            raise ValueError(
                f"use 1 to 64 letters, digits, '_', '.' or '-', in ASCII and starting with a letter or digit,"
                f" not {name[:QUOTED_LENGTH]!r}"
            )
        return name

    @field_validator("sha256")
    @classmethod
    def _normalise_sha256(cls, sha256: str | None) -> str | None:
        if sha256 is not None and not re.fullmatch(r"[0-9a-fA-F]{64}", sha256):
            raise ValueError("must be 64 hexadecimal digits")
        return sha256 and sha256.lower()

    @field_validator("inputs", mode="before")
    @classmethod
    def _accept_one_file(cls, inputs: object) -> object:
        return [inputs] if isinstance(inputs, str) else inputs

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        for location in (self.source, *self.inputs):
            if re.search(r"[\b\t\n\f\r]", location):  # what TOML makes of "models\net.onnx"
                raise ValueError(f"{location!r} holds a control character; write a path with / and not \\")
        if self.source.startswith(URL_PREFIXES) and not self.sha256:
            raise ValueError("a URL source needs its sha256")
        if self.source.startswith(ZOO_PREFIX) and self.sha256:
            raise ValueError("a zoo source takes no sha256")
        if self.is_local and "://" in self.source:
            raise ValueError("source must be a path, zoo:NAME, hf://OWNER/REPO/FILE or an http(s) URL")
        return self

    @property
    def is_local(self) -> bool:
        return not self.source.startswith((ZOO_PREFIX, HUB_PREFIX, *URL_PREFIXES))


class _SuiteFile(BaseModel):
    model: Annotated[list[Row], Field(min_length=1, max_length=MAX_ROWS, fail_fast=True)]

    @model_validator(mode="after")
    def _check_unique_names(self) -> Self:
        [(name, count)] = Counter(row.name for row in self.model).most_common(1)
        if count > 1:
            raise ValueError(f"{count} rows are named {name!r}")
        return self


def bundled_suites() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.toml"))


def load_suite(name_or_path: str, root: Path) -> list[Row]:
    """The rows of a bundled suite, or of the file at that path from `root`. Their paths come back absolute."""
    bundled = bundled_suites()
    path = BUNDLED / f"{name_or_path}.toml" if name_or_path in bundled else root / name_or_path
    if not path.is_file():
        raise SuiteError(f"suite {name_or_path!r} is neither a file nor bundled; {suggest(name_or_path, bundled)}")
    return [_anchor_paths(row, path.absolute().parent) for row in read_toml(path, _SuiteFile).model]


def select_rows(rows: Sequence[Row], patterns: Sequence[str]) -> list[Row]:
    """The rows that match any name or glob, in suite order. No patterns select every row."""
    for pattern in patterns:
        if not any(fnmatchcase(row.name, pattern) for row in rows):
            raise SuiteError(f"no model matches {pattern!r}; {suggest(pattern, (row.name for row in rows))}")
    return [row for row in rows if not patterns or any(fnmatchcase(row.name, pattern) for pattern in patterns)]


def _anchor_paths(row: Row, folder: Path) -> Row:
    source = str(folder / row.source) if row.is_local else row.source
    return row.model_copy(update={"source": source, "inputs": tuple(str(folder / file) for file in row.inputs)})
