"""Where things stand after the runs so far. It is worked out from the history, and never stored."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from bot.history.records import Blame, Commit, Drift, Point, Run, Symptom

FAILURES_FOR_AN_ISSUE = 3


@dataclass
class RowState:
    measured: str  # the last commit that was
    point: Point
    drift: Drift | None

    @property
    def base(self) -> str:
        return self.measured if self.point.settled else self.point.base


@dataclass
class Regression:
    """The blames that share a key, and so an issue."""

    blames: list[Blame] = field(default_factory=list)
    open: dict[str, tuple[Symptom, Blame]] = field(default_factory=dict)  # by the symptom's name
    recovered_at: Commit | None = None
    issue: str | None = None

    @property
    def symptoms(self) -> list[Symptom]:
        return [symptom for symptom, _ in self.open.values()]


@dataclass
class State:
    rows: dict[str, RowState] = field(default_factory=dict)
    regressions: dict[str, Regression] = field(default_factory=dict)
    anchor: str | None = None
    head: str | None = None  # the last commit that gave a result
    commits: set[str] = field(default_factory=set)  # all that did
    failures: list[Run] = field(default_factory=list)  # the latest runs, as far back as all have failed

    @classmethod
    def after(cls, runs: Iterable[Run]) -> "State":
        state = cls()
        for run in runs:
            state.add(run)
        return state

    @property
    def open(self) -> dict[str, Regression]:
        return {key: regression for key, regression in self.regressions.items() if regression.open}

    def add(self, run: Run) -> None:
        self.commits.update([run.commit.sha] if run.points else [])
        if run.past:
            return
        if run.points:
            self.anchor, self.head = run.anchor, run.commit.sha
        if not run.is_idle:
            self.failures = [*self.failures, run.model_copy(update={"races": []})] if run.failed else []
        for point in run.points:
            self.rows[point.name] = RowState(run.commit.sha, point, point.drift)
        for blame in run.found:
            regression = self.regressions.setdefault(blame.key, Regression())
            regression.blames.append(blame)
            regression.open |= {symptom.name: (symptom, blame) for symptom in blame.symptoms}
        for key, names in run.recovered.items():
            if self._close(key, names):
                self.regressions[key].recovered_at = run.commit
        self.add_decisions(run.accepted, run.issues)
        self._forget_dropped_rows(run)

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
        references = {row.drift.reference for row in self.rows.values() if row.drift}
        good = {blame.good for regression in self.open.values() for _, blame in regression.open.values()}
        return {row.base for row in self.rows.values()} | references | good

    def _close(self, key: str, names: list[str]) -> list[Symptom]:
        still_open = self.regressions[key].open if key in self.regressions else {}  # its file may be damaged
        return [still_open.pop(name)[0] for name in names if name in still_open]

    def _forget_dropped_rows(self, run: Run) -> None:
        for name in self.rows.keys() - set(run.suite_rows) if run.suite_rows else ():
            del self.rows[name]
