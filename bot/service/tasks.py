"""A request to the pipeline as it travels to a worker, and what comes back from the worker's sandbox."""

from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from bench_suite.errors import SuiteError
from bot.compare.request import Request
from bot.core.plan import Record, Role
from bot.core.samples import Samples
from bot.github.commits import MergeConflict
from bot.github.outcomes import cause_of

ErrorKind = Literal["suite", "conflict"]  # those that are handled apart from the rest


class Task(Record):
    version: Literal[2] = 2
    repository: str
    request: Request  # the worker points it at a clone of its own
    owners: dict[Role, str]  # whose code each side is
    cache: str | None = None  # the owner of its cache, if it may not use the repository's

    @model_validator(mode="before")
    @classmethod
    def _read_version_1(cls, stored: Any) -> Any:
        """A task that was in the queue at an upgrade."""
        if not isinstance(stored, dict) or stored.get("version") != 1:
            return stored
        names = {"exam": "config_from", "own_rows": "added_rows"}
        request = {names.get(name, name): value for name, value in stored["asked"].items()}
        return stored | {"version": 2, "request": request | {"base": stored["base"]}}

    @property
    def commits(self) -> list[str]:
        named = self.request.base, self.request.head, self.request.config_from, *self.request.merged
        return sorted({each for each in named if isinstance(each, str)})


class Order(Record):
    """What the sandbox's process is told."""

    task: Task | None  # None only tries the sandbox out
    clone: Path
    system: list[Path]
    earlier: Samples | None = None
    cache_is_shared: bool = True


class Message(Record):
    """What it answers, any number of times."""

    progress: str = ""
    samples: Samples | None = None  # until the end, only the rows that are settled
    end: Literal["done", "error", "needs-own-cache"] | None = None
    error: str = ""
    error_kind: ErrorKind | None = None

    @classmethod
    def failure(cls, error: Exception) -> "Message":
        kinds: dict[type[Exception], ErrorKind] = {SuiteError: "suite", MergeConflict: "conflict"}
        kind = next((kind for each, kind in kinds.items() if isinstance(error, each)), None)
        return cls(end="error", error=cause_of(error).encode(errors="replace").decode(), error_kind=kind)
