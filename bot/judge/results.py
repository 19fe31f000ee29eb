"""What judging gives. `--format json` prints a `Report` as it is."""

from typing import Literal

from pydantic import Field

from bot.core.plan import ADDED_SUFFIX, Items, Plan, Record, Role
from bot.core.samples import Failure, Machine, OutputCheck
from bot.judge.accuracy import Accuracy, uncomparable_outputs
from bot.judge.causes import Cause
from bot.judge.costs import Cost, Costs
from bot.judge.speed import Change, Metric

Verdict = Literal["ok", "improvement", "inconclusive", "regression", "error"]
GOOD_VERDICTS: tuple[Verdict, ...] = ("ok", "improvement")
Speed = Change | Literal["failed", "new", "unavailable"]


class SideResult(Record):
    rate: float | None = None  # samples a second
    check: OutputCheck | None = None
    costs: Costs | None = None
    failure: Failure | None = None
    flaky: Failure | None = None  # it failed once, and worked when it was tried again


class RowResult(Record):
    name: str
    speed: Speed
    change: float | None  # head throughput over base throughput, minus one
    interval: tuple[float, float] | None
    metric: Metric
    typical_change: float | None = None  # of the typical call, whichever metric `change` is of
    accuracy: Accuracy
    batch: int
    threads: int
    tolerance: float
    launches: int
    skipped: bool
    risen_costs: Items[Cost]  # those that make a regression
    more_kernels: bool  # past the limit. It only warns, as kernels cost nothing but the time that the race measures
    cause: Cause | None
    base: SideResult
    head: SideResult

    def side(self, role: Role) -> SideResult:
        return self.base if role == "base" else self.head

    @property
    def is_regression(self) -> bool:
        return self.speed in ("slower", "failed") or self.accuracy == "broken" or bool(self.risen_costs)

    @property
    def is_undecided(self) -> bool:
        return self.is_speed_undecided or bool(self.unchecked_outputs)

    @property
    def unchecked_outputs(self) -> list[str]:
        """The base gets them wholly wrong too, so nothing that the head does to them would show."""
        return uncomparable_outputs(self.head.check) if self.head.check and self.accuracy == "already-failing" else []

    @property
    def is_speed_undecided(self) -> bool:
        """A row of the base that wasn't compared may hide any slowdown. One that the head adds has none to hide."""
        if self.speed not in ("new", "unavailable"):
            return self.speed == "inconclusive"
        return bool(self.head.flaky or ((self.base.failure or self.skipped) and not self.name.endswith(ADDED_SUFFIX)))


class GeometricMean(Record):
    change: float
    interval: tuple[float, float]
    flagged: Change | None


class DependencyChange(Record):
    name: str
    base: str | None
    head: str | None


class Problem(Record):
    """Why the samples don't add up to the report that was planned."""

    kind: Literal["missing", "repeated", "unplanned", "different-plan", "nothing-compared", "unbuilt"]
    rows: Items[str] = Field(default_factory=list)


class Report(Record):
    verdict: Verdict
    rows: Items[RowResult]
    geometric_mean: GeometricMean | None
    problems: Items[Problem]
    dependency_changes: Items[DependencyChange]
    lfs_pointers: Items[str] = Field(default_factory=list)  # files whose content the sides didn't get
    plan: Plan
    shard: int | None  # set when this is the report of one shard among several
    machines: Items[Machine]
    seconds: float
