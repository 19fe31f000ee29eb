"""A request to the pipeline as it travels to a worker, and what comes back from the worker's jail."""

from pathlib import Path
from typing import Literal

from pydantic import AliasChoices, Field

from bot.compare.request import Peer, Request
from bot.core.plan import Goal, Options, Record, Role
from bot.core.samples import Samples


class _Asked(Record):
    """The fields that are a Request's own."""

    head: str
    exam: str | None
    merged: list[str] = Field(default_factory=list)
    suite: str | None
    models: list[str]
    resolution: float | None
    shard: int
    shards: int
    base_options: Options
    head_options: Options
    added_rows: bool = Field(validation_alias=AliasChoices("added_rows", "own_rows"))  # as version 1 stored it
    head_alone: bool
    goal: Goal
    explain: bool
    profile: bool


class Task(Record):
    version: Literal[1] = 1
    repository: str
    owners: dict[Role, str]  # whose code each side is
    base: str | Peer
    asked: _Asked
    cache: str | None = None  # the owner of its cache, if it may not use the repository's

    @classmethod
    def of(cls, request: Request, repository: str, owners: dict[Role, str], cache: str | None = None) -> "Task":
        assert isinstance(request.base, str | Peer)
        asked = _Asked.model_validate(request, from_attributes=True)
        return cls(repository=repository, owners=owners, base=request.base, asked=asked, cache=cache)

    @property
    def commits(self) -> list[str]:
        named = self.base, self.asked.head, self.asked.exam, *self.asked.merged
        return sorted({each for each in named if isinstance(each, str)})

    def request(self, clone: Path) -> Request:
        return Request(repository=clone, base=self.base, **dict(self.asked))


class Order(Record):
    """What the jail's process is told."""

    task: Task | None  # None only tries the sandbox out
    clone: Path
    system: list[Path]
    earlier: Samples | None = None
    cache_is_shared: bool = True


class Message(Record):
    """What it answers, any number of times."""

    progress: str = ""
    samples: Samples | None = None  # until the end, only the rows that are settled
    end: Literal["done", "error", "suite-error", "needs-own-cache"] | None = None
    error: str = ""
