"""The stored form of one run. Later releases may add optional fields, to these records and to those inside them."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, computed_field

from bot.core.plan import Items, Keyed, Record, Sha
from bot.judge.accuracy import Accuracy
from bot.judge.costs import Cost
from bot.judge.results import Report, Speed, Verdict
from bot.judge.speed import Metric

RowName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]  # it becomes a file name
Key = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,200}$")]
Url = Annotated[str, Field(pattern=r"^https?://\S+$")]
Ratio = Annotated[float, Field(gt=0)]
Change = Annotated[float, Field(gt=-1)]
Kind = Literal["slower", "mean", "drift", "faster", "unbuildable", "failed", "broken", "drifted", "fixed"] | Cost


class Commit(Record):
    sha: Sha
    title: str
    author: str
    time: AwareDatetime


class Symptom(Record):
    """One way in which a later commit differs from an earlier one."""

    kind: Kind
    rows: Annotated[tuple[RowName, ...], Field(min_length=1)]  # one, unless only their geometric mean shows it
    change: Change | None = None
    metric: Metric = "typical"

    @property
    def name(self) -> str:
        return f"{self.kind}:{','.join(self.rows)}"


class Attribution(Record):
    """Some symptoms, and where between two commits they come from."""

    key: Key  # attributions with one key share an issue
    outcome: Literal["found", "untestable", "spread"]
    symptoms: Annotated[Items[Symptom], Field(min_length=1)]
    good: Sha
    bad: Sha
    culprit: Commit | None = None
    candidates: Items[Commit] = Field(default_factory=list)  # if commits that can't be tested hide the culprit
    evidence: Report | None = None


class Drift(Record):
    """The change since the anchor, without steps: what is carried up to the reference, and a race against that."""

    anchor: Sha
    reference: Sha  # the anchor, or the row's last step
    carried: float = 0.0  # a log ratio
    variance: Annotated[float, Field(ge=0)] = 0.0  # of what is carried
    change: Change | None = None


class Point(Record):
    """One row in one run."""

    name: RowName
    base: Sha
    settled: bool  # or else the next run races the same base
    speed: Speed
    change: Change | None = None
    stepped: bool = False  # the change was seen twice
    rate: Ratio | None = None
    rate_low: float | None = None
    rate_high: float | None = None
    accuracy: Accuracy
    error: float | None = None
    tolerance: float
    compile_seconds: float | None = None
    peak_bytes: int | None = None
    cpu: str
    threads: int
    batch: int
    model_digest: str | None = None
    reported: Items[Kind] = Field(default_factory=list)  # what has been found against this base already
    drift: Drift | None = None
    peers: Keyed[str, Ratio] = Field(default_factory=dict)  # our throughput over each one's
    kernels: Keyed[str, float] = Field(default_factory=dict)  # seconds in each kind of kernel

    @property
    def setup(self) -> str:
        """What tells apart two suites' rows of one name."""
        return f"{self.model_digest} {self.batch} {self.threads} {self.tolerance}"

    @property
    def is_unclear(self) -> bool:
        """Its races settled nothing. One that fails is a regression, or has never run."""
        return not self.settled and (bool(self.rate) or (self.speed != "unavailable" and not self.reported))


class Race(Record):
    purpose: Literal["step", "confirmation"]
    report: Report


class Results(Record):
    """What one shard, or a whole run, has measured."""

    commit: Commit
    points: Items[Point] = Field(default_factory=list)
    races: Items[Race] = Field(default_factory=list)
    found: Items[Attribution] = Field(default_factory=list)
    recovered: Keyed[Key, Items[str]] = Field(default_factory=dict)  # the names of symptoms
    errors: Items[str] = Field(default_factory=list)
    lost: Items[RowName] = Field(default_factory=list)  # their base is gone, or no longer runs them
    unclear_drift: Items[RowName] = Field(default_factory=list)  # past the resolution, but within its error


class Run(Results):
    format: Literal["perfbot-history"] = "perfbot-history"
    version: Literal[1] = 1
    recorded: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    past: bool = False  # filled in behind later runs, so it is only shown
    anchor: Sha | None = None
    repository_url: Url | None = None
    suite: str | None = None
    suite_rows: Items[RowName] = Field(default_factory=list)
    gaps: Items[RowName] = Field(default_factory=list)  # due, but not measured
    accepted: Keyed[Key, Items[str]] = Field(default_factory=dict)  # the names of symptoms
    issues: Keyed[Key, Url] = Field(default_factory=dict)

    @property
    def id(self) -> str:
        return f"{self.recorded.astimezone(UTC):%Y%m%dT%H%M%S%f}-{self.commit.sha[:7]}"

    @property
    def failed(self) -> bool:
        return bool(self.gaps or self.errors or (self.no_row_ran and not self.found))

    @property
    def no_row_ran(self) -> bool:
        return bool(self.points) and not any(point.rate for point in self.points)

    @property
    def unclear_rows(self) -> set[str]:
        return {point.name for point in self.points if point.is_unclear} | set(self.unclear_drift)

    @property
    def is_idle(self) -> bool:
        """It had nothing to measure, and records only what people have done."""
        return not self.points and not self.failed

    @property
    def regressions(self) -> set[str]:
        """The keys of those that it found, unless they were accepted at once."""
        names = ((attribution.key, symptom.name) for attribution in self.found for symptom in attribution.symptoms)
        return {key for key, name in names if name not in self.accepted.get(key, ())}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        if self.regressions:
            return "regression"
        if self.failed or self.no_row_ran:
            return "error"
        if self.unclear_rows:
            return "inconclusive"
        better = self.recovered or any(point.stepped and point.speed == "faster" for point in self.points)
        return "improvement" if better else "ok"
