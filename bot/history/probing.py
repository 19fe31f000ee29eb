"""Whether one commit has a symptom, with no more sampling than it takes to tell."""

import math

from bench_suite.errors import SuiteError
from bot.core.plan import Goal
from bot.history.racer import Racer
from bot.history.records import Symptom
from bot.history.symptoms import resolution_for, shows
from bot.judge.costs import FAILING_COSTS
from bot.judge.results import Report

_RACES = 2  # of one probe


class Prober:
    """Each answer is None if the commit can't be tested."""

    def __init__(self, racer: Racer) -> None:
        self._racer = racer
        self._reports: dict[tuple[str, str, tuple[str, ...], Goal], Report] = {}

    def forget(self) -> None:
        self._reports.clear()

    def shows(self, good: str, commit: str, symptom: Symptom) -> bool | None:
        try:
            if symptom.change is not None and symptom.metric == "typical":
                return self._is_past_halfway(good, commit, symptom.rows, symptom.change)
            return self._has(good, commit, symptom)
        except SuiteError:  # the commit's config can't be read
            return None

    def _is_past_halfway(self, good: str, commit: str, rows: tuple[str, ...], change: float) -> bool | None:
        """Or past the resolution, so that the first of several steps is found first."""
        line = math.copysign(min(abs(change) / 2, self._racer.resolution), change)
        for race in range(_RACES):
            report = self._race(good, commit, rows, abs(line) / 2**race, "ratio")
            if not (mean := report.geometric_mean) or any(row.change is None for row in report.rows):
                return None
            if not mean.interval[0] < line < mean.interval[1]:
                break
        assert mean
        return mean.change / line > 1

    def _has(self, good: str, commit: str, symptom: Symptom) -> bool | None:
        # Stalls and costs take the whole test. Any race shows a failure or a wrong answer.
        goal: Goal = "verdict" if symptom.change is not None or symptom.kind in FAILING_COSTS else "ratio"
        if goal == "ratio" and (earlier := self._reports.get((good, commit, symptom.rows, goal))):
            return shows(earlier, symptom)
        for _ in range(_RACES):
            report = self._race(good, commit, symptom.rows, resolution_for(symptom, self._racer.resolution), goal)
            if shows(report, symptom) is not None or any(row.head.failure for row in report.rows):
                break
        return shows(report, symptom)

    def _race(self, good: str, commit: str, rows: tuple[str, ...], resolution: float, goal: Goal) -> Report:
        report = self._reports[good, commit, rows, goal] = self._racer.race(good, commit, rows, resolution, goal=goal)
        return report
