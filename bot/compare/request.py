"""What a caller asks of the pipeline, and how it hears of progress."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from pydantic import JsonValue

from bot.core.plan import Goal, Role
from bot.core.samples import Samples
from bot.judge.schedule import NextStep, Schedule
from bot.system.sandbox import Sandbox


@dataclass(frozen=True)
class Peer:
    """A runtime from the bot's own environment, in place of a base revision."""

    backend: str


class Itself:
    """The head's own build, in place of a base revision."""


@dataclass(frozen=True)
class Request:
    """None means the default, or what the config says."""

    repository: Path
    base: str | Peer | Itself | None = None
    head: str | None = None
    suite: str | None = None
    suite_root: Path | None = None  # where a suite's path starts; by default, the base's checkout
    models: Sequence[str] = ()
    resolution: float | None = None
    threads: int | None = None  # for every row
    shard: int = 1
    shards: int = 1
    base_options: dict[str, JsonValue] = field(default_factory=dict)
    head_options: dict[str, JsonValue] = field(default_factory=dict)
    added_rows: bool = False  # also run the rows that the head adds to the suite, or edits
    head_alone: bool = False  # the base is not built, as it knows nothing of perfbot
    exam: str | None = None  # the revision whose config and suite count, so that a series of races shares them
    merged: Sequence[str] = ()  # the commits that were merged, in this order, to make the head
    goal: Goal = "verdict"
    explain: bool = True
    profile: bool = False
    sandboxes: Mapping[Role, Sandbox] = field(default_factory=dict)
    earlier: Samples | None = None  # of an attempt that broke off; its rows go on from where they were
    before_added_rows: Callable[[], None] = lambda: None  # the head is about to choose models, or how the base is built


class Progress(Protocol):
    def step(self, text: str) -> None:
        """A step before the measuring has begun."""

    def measuring(self, schedule: Schedule, step: NextStep) -> None:
        """This step is about to start."""
