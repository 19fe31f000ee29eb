"""Where things stand after the runs so far. It is worked out from the history, and never stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from bot.nightly.records import Attribution, Commit, Drift, Point, Run, Symptom

FAILURES_FOR_AN_ISSUE = 3


@dataclass
class RowState:
    measured: str  # the last commit that was
    point: Point
    drift: Drift | None
    model: str | None  # the digest of the model that its base ran, if it ran one
    recorded: datetime

    @property
    def base(self) -> str:
        """What the next night races against. A row that failed or stayed unclear keeps its base."""
        return self.measured if self.point.settled else self.point.base


@dataclass(frozen=True)
class Start:
    """Where a row that has no result yet takes up from."""

    base: str
    drift: Drift | None = None


@dataclass
class Regression:
    """The attributions that share a key, and so an issue."""

    attributions: list[Attribution] = field(default_factory=list)
    open: dict[str, tuple[Symptom, Attribution]] = field(default_factory=dict)  # by the symptom's name
    recovered_at: Commit | None = None
    issue: str | None = None
    suite: str = ""  # of the run that last added to it

    @property
    def symptoms(self) -> list[Symptom]:
        return [symptom for symptom, _ in self.open.values()]


@dataclass
class State:
    rows: dict[str, RowState] = field(default_factory=dict)  # those that have left the suite too, as they may return
    regressions: dict[str, Regression] = field(default_factory=dict)
    anchor: str | None = None
    head: str | None = None  # the last commit that gave a result
    commits: set[str] = field(default_factory=set)  # all that did
    failures: list[Run] = field(default_factory=list)  # the latest runs, as far back as all have failed
    lost: set[str] = field(default_factory=set)  # the rows whose base no longer runs them
    _by_suite: dict[tuple[str, str], RowState] = field(default_factory=dict)
    _suites: dict[str, list[str]] = field(default_factory=dict)  # the rows that each last had; the latest comes last
    _starts: dict[str, Start] = field(default_factory=dict)
    _order: dict[str, int] = field(default_factory=dict)  # in which commits were first tried

    @classmethod
    def after(cls, runs: Iterable[Run]) -> "State":
        state = cls()
        for run in runs:
            state.add(run)
        return state

    @property
    def open(self) -> dict[str, Regression]:
        return {key: regression for key, regression in self.regressions.items() if regression.open}

    def row(self, suite: str, name: str) -> RowState | None:
        """What another suite has measured under this name counts only if it is the same row."""
        own, latest = self._by_suite.get((suite, name)), self.rows.get(name)
        return own if own and latest and own.point.setup != latest.point.setup else latest

    def start(self, suite: str, suite_rows: Sequence[str], name: str) -> Start | None:
        """A new name may be that of a row which has just left, so it goes back as far as any of those was due."""
        if name in self._starts:
            return self._starts[name]
        before = self._suites.get(suite) or next(reversed(self._suites.values()), [])
        departed = [] if name in before else [each for each in before if each not in suite_rows]
        starts = [
            Start(row.base, row.drift) if (row := self.row(suite, each)) else self._starts[each]
            for each in departed
            if each in self.rows or each in self._starts
        ]
        if not starts:
            return None
        base = min((start.base for start in starts), key=self._position)
        drifts = [start.drift for start in starts if start.drift and suite in self._suites]
        if len(drifts) > 1:  # it is not known whose steps to leave out, so it starts after them all
            last = max(drifts, key=lambda drift: self._position(drift.reference))
            drifts = [Drift(anchor=last.anchor, reference=last.reference)]
        return Start(base, next(iter(drifts), None))

    def add(self, run: Run) -> None:
        self.commits.update([run.commit.sha] if run.points else [])
        if run.past:
            return
        suite = run.suite or next((race.report.plan.suite for race in run.races), "")
        self._add_starts(run, suite)
        if run.points:
            self.anchor, self.head = run.anchor, run.commit.sha
        if not run.is_idle:
            self.failures = [*self.failures, run.model_copy(update={"races": []})] if run.failed else []
        self.lost = (self.lost | set(run.lost)) - {point.name for point in run.points}
        for point in run.points:
            before = self.row(suite, point.name)
            model = point.model_digest if point.settled and point.rate else before.model if before else None
            row = RowState(run.commit.sha, point, point.drift, model, run.recorded)
            self.rows[point.name] = self._by_suite[suite, point.name] = row
            self._starts.pop(point.name, None)
        for attribution in run.found:
            regression = self.regressions.setdefault(attribution.key, Regression())
            regression.attributions.append(attribution)
            regression.suite = suite
            regression.open |= {symptom.name: (symptom, attribution) for symptom in attribution.symptoms}
        for key, names in run.recovered.items():
            if self._close(key, names):
                self.regressions[key].recovered_at = run.commit
        self.add_decisions(run.accepted, run.issues)

    def add_decisions(self, accepted: dict[str, list[str]], issues: dict[str, str]) -> None:
        for key, names in accepted.items():
            for symptom in self._close(key, names):
                row = self.rows.get(symptom.rows[0])
                if symptom.kind == "drift" and row and row.drift:
                    row.drift = Drift(anchor=row.drift.anchor, reference=row.base)
        for key in issues.keys() & self.regressions.keys():
            self.regressions[key].issue = issues[key]

    def needed_commits(self) -> set[str]:
        """Those that a later run may race."""
        rows: list[RowState | Start] = [*self._by_suite.values(), *self._starts.values()]
        references = {row.drift.reference for row in rows if row.drift}
        good = {attribution.good for regression in self.open.values() for _, attribution in regression.open.values()}
        anchors = [self.anchor] if self.anchor else [run.commit.sha for run in self.failures[:1]]
        return {*(row.base for row in rows), *references, *good, *anchors}

    def _close(self, key: str, names: list[str]) -> list[Symptom]:
        still_open = self.regressions[key].open if key in self.regressions else {}  # its file may be damaged
        return [still_open.pop(name)[0] for name in names if name in still_open]

    def _add_starts(self, run: Run, suite: str) -> None:
        """A row that is new in the suite, and that this run may not have measured."""
        self._order.setdefault(run.commit.sha, len(self._order))
        for name in set(run.suite_rows) - self.rows.keys():
            first_due = Start(run.commit.sha) if name in run.gaps and self.head else None
            if start := self.start(suite, run.suite_rows, name) or first_due:
                self._starts[name] = start
        if run.suite_rows:
            self._suites.pop(suite, None)
            self._suites[suite] = run.suite_rows

    def _position(self, commit: str) -> int:
        return self._order.get(commit, -1)  # an anchor that was never measured comes before them all
