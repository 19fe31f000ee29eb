"""What is to be measured for GitHub, and where the result belongs. These records travel between machines as JSON."""

import math
from collections.abc import Callable

from pydantic import Field

from bot.core.plan import Items, Options, Record, Sha

_MOST_SHARDS = 64


class Run(Record):
    """One attempt at a job, by whatever runs jobs."""

    id: int
    url: str  # of its log; it differs from attempt to attempt
    started: int  # seconds on GitHub's clock

    def is_newer_than(self, other: "Run") -> bool:
        return self.url != other.url and (self.started, self.id) > (other.started, other.id)


Cancel = Callable[[Run], None]


class Ticket(Record):
    """Where a run's result belongs."""

    run: Run
    pull: int
    sha: Sha  # the pull request's head, or its entry in the merge queue
    queued: bool = False
    aside: int | None = None  # the comment that asked for a run which can't set the status


class Job(Record):
    ticket: Ticket
    base: Sha
    head: Sha
    # If any, what to merge for the head: the base, the layer below in a stack, which the base gets too, and the head.
    merged: Items[Sha] = Field(default_factory=list)
    alone: bool  # the base knows nothing of perfbot
    suite: str
    models: list[str]  # none means all
    resolution: float
    base_options: Options
    head_options: Options
    shards: int
    runner: str
    bisect: bool = False  # search the commits from where the head left the base

    @property
    def exam(self) -> str:
        """The commit whose config and suite count."""
        return self.head if self.alone else self.base

    @property
    def is_stacked(self) -> bool:
        return len(self.merged) > 2

    @property
    def commits(self) -> list[str]:
        return self.merged or [self.base, self.head]


def count_shards(rows: int, rows_per_shard: int) -> int:
    return max(1, min(math.ceil(rows / rows_per_shard), _MOST_SHARDS))
