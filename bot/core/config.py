"""`.github/perfbot.toml`."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from bench_suite.suites import Row
from bench_suite.toml_files import read_toml
from bot.core.errors import InputError
from bot.core.plan import Name, Options
from bot.core.values import parse_resolution

CONFIG_PATH = Path(".github/perfbot.toml")


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):  # pydantic would read true as 1
        raise ValueError("takes a number, not true or false")
    return value


Positive = Annotated[float, Field(gt=0, le=1e7), BeforeValidator(_not_a_switch)]


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Each side uses its own.
    backend: Name = "compiler.backend"
    setup: str = ""
    build: str = "uv pip install ."
    options: Options = Field(default_factory=dict)

    # What is measured, and within which limits; these come from the base.
    suite: str = "pr"
    resolution: Annotated[float, BeforeValidator(lambda value: parse_resolution(str(value)))] = 0.03
    time_budget: Positive | None = None
    build_timeout: Positive = 3600
    compile_timeout: Positive = 300
    run_timeout: Positive = 60
    memory_limit_gb: Positive | None = None
    pass_env: list[str] = Field(default_factory=list)

    # On GitHub; these come from the base too.
    fail_on: list[Literal["regression", "inconclusive", "error"]] = ["regression", "inconclusive", "error"]
    ignore_paths: list[str] = Field(default_factory=list)
    runner: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,100}$")] = "ubuntu-24.04"
    rows_per_shard: Annotated[int, Field(strict=True, ge=1)] = 12

    # For `perfbot nightly`; these come from the commit that it measures.
    nightly_suite: str = "full"
    anchor: str | None = None
    race_peers: bool = False
    pages: bool = False


def read_config(checkout: Path, label: str) -> Config | None:
    path = checkout / CONFIG_PATH
    if not path.is_file():
        return None
    if not path.resolve().is_relative_to(checkout.resolve()):
        raise InputError(f"{CONFIG_PATH} of {label} is a link that leaves the repository")
    return read_toml(path, Config, f"{CONFIG_PATH} of {label}")


def refuse_misplaced_keys(config: Config, rows: Iterable[Row]) -> None:
    """Keys that were typed below an `[options]` line, where a backend may ignore them without a word.

    They are refused only in what can still be edited, so that an old commit can always be a base.
    """
    _refuse(config, str(CONFIG_PATH), usual=("backend", "build", "setup"))
    for row in rows:
        _refuse(row, f"the row {row.name}", usual=("precision",))


def _refuse(table: Config | Row, label: str, usual: Collection[str]) -> None:
    """The keys in `usual` are also usual as options."""
    if "threads" in table.options:
        raise InputError(f"{label}: threads is no option: it is a key of each row, and is the same for both sides")
    unset = type(table).model_fields.keys() - table.model_fields_set - set(usual)
    if misplaced := unset & table.options.keys():
        raise InputError(
            f"{label}: {min(misplaced)!r} is among the options, where only the backend sees it: move it above them,"
            " or set it in both places if the backend takes it too"
        )
