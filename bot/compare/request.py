"""What a caller asks of the pipeline."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from bot.core.plan import Goal, Options, Role
from bot.core.samples import Samples
from bot.system.sandbox import Sandbox

_MOST_SHARDS = 64


@dataclass(frozen=True)
class Peer:
    """A runtime from the bot's own environment, in place of a base revision."""

    backend: str


@dataclass(frozen=True)
class Itself:
    """The head's own build, in place of a base revision."""


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What a person can choose for one comparison. None means what the config says.

    A `/benchmark` command, its job and the request all inherit these fields, so a new one reaches every machine.
    """

    suite: str | None = None
    models: Sequence[str] = ()  # none means all
    resolution: float | None = None
    base_options: Options = field(default_factory=dict)
    head_options: Options = field(default_factory=dict)

    def choices(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(Choices)}


@dataclass(frozen=True)
class Request(Choices):
    """It is plain data, which the service sends to a worker as JSON."""

    repository: Path = Path()
    base: str | Peer | Itself | None = None
    head: str | None = None
    suite_root: Path | None = None  # where a suite's path starts; by default, the base's checkout
    threads: int | None = None  # for every row
    shard: int = 1
    shards: int = 1
    added_rows: bool = False  # also run the rows that the head adds to the suite, or edits
    head_alone: bool = False  # the base is not built, as it knows nothing of perfbot
    config_from: str | None = None  # the revision whose config and suite count, so that a series of races shares them
    merged: Sequence[str] = ()  # the commits that were merged, in this order, to make the head
    goal: Goal = "verdict"
    explain: bool = True
    profile: bool = False


@dataclass(frozen=True)
class Supervision:
    """What a worker of the service adds to a request."""

    sandboxes: Mapping[Role, Sandbox] = field(default_factory=dict)
    earlier: Samples | None = None  # of an attempt that broke off; its rows go on from where they were
    before_added_rows: Callable[[], None] = lambda: None  # the head is about to choose models, or how the base is built


UNSUPERVISED = Supervision()


def whose_config(has_config: Callable[[Role], object]) -> Role:
    """The base's config and suite count, so a head can't loosen them. Only a head that adds perfbot brings its own."""
    return "head" if not has_config("base") and has_config("head") else "base"


def count_shards(rows: int, rows_per_shard: int) -> int:
    return max(1, min(math.ceil(rows / rows_per_shard), _MOST_SHARDS))
