"""The commits behind some symptoms, for `perfbot bisect` and for a night."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from bench_suite.errors import SuiteError
from bot.builds.revisions import resolve_head
from bot.core.errors import InputError
from bot.core.plan import Goal, Record
from bot.judge.costs import FAILING_COSTS
from bot.judge.results import Report
from bot.nightly import commits
from bot.nightly.changes import HARMLESS, OF_ACCURACY, OF_SPEED, resolution_for, shows, symptoms_of
from bot.nightly.racer import Racer
from bot.nightly.records import Attribution, Commit, Symptom

_ATTEMPTS = 2  # of a search whose culprit isn't confirmed
_RACES = 2  # of one probe
_MOST_CULPRITS = 4  # of one symptom
_MOST_SKIPS = 32  # in a row, once the ends of their stretch are known


class Bisection(Record):
    outcome: Literal["found", "no-single-commit", "no-change", "inconclusive"]
    commit: str | None  # behind the first of the changes
    culprit: Commit | None
    changes: list[Attribution]
    overall: Report  # BAD against GOOD


def bisect(racer: Racer, good: str, bad: str, metric: str | None) -> Bisection:
    good_sha, bad_sha = (resolve_head(racer.git, name).commit for name in (good, bad))
    if good_sha == bad_sha or not commits.is_ancestor(racer.git, good_sha, bad_sha):
        raise InputError(f"{good} must be an ancestor of {bad}: name the older commit first")
    overall = racer.race(good_sha, bad_sha, racer.rows)
    kinds = {"speed": OF_SPEED, "accuracy": OF_ACCURACY}.get(metric or "")
    symptoms = [symptom for symptom in symptoms_of(overall) if not kinds or symptom.kind in kinds]
    symptoms = [symptom for symptom in symptoms if symptom.kind not in HARMLESS] or symptoms
    if not symptoms:
        is_clear = all(row.change is not None and row.speed != "inconclusive" for row in overall.rows)
        outcome: Literal["no-change", "inconclusive"] = "no-change" if is_clear else "inconclusive"
        return Bisection(outcome=outcome, commit=None, culprit=None, changes=[], overall=overall)
    attributions = Bisector(racer).attribute(good_sha, bad_sha, symptoms)
    behind_first = [found for found in attributions if any(each.name == symptoms[0].name for each in found.symptoms)]
    culprit = behind_first[0].culprit if len(behind_first) == 1 else None
    return Bisection(
        outcome="found" if culprit else "no-single-commit",
        commit=culprit.sha if culprit else None,
        culprit=culprit,
        changes=attributions,
        overall=overall,
    )


class Bisector:
    def __init__(self, racer: Racer) -> None:
        self._racer, self._git = racer, racer.git
        self._prober = Prober(racer)

    def attribute(self, good: str, bad: str, symptoms: Sequence[Symptom]) -> list[Attribution]:
        """A commit that is found for one symptom is tried on the others, before they get a search of their own."""
        attributions: list[Attribution] = []
        waiting = [(symptom, good) for symptom in symptoms]
        for _ in range(_MOST_CULPRITS * len(symptoms)):
            if not waiting:
                break
            symptom, start = waiting[0]
            attribution = self._search(start, bad, symptom, [each for each, since in waiting[1:] if since == start])
            attributions.append(attribution)
            named = {each.name: each for each in attribution.symptoms}
            rests = [self._rest(each, named[each.name], attribution, bad) for each, _ in waiting if each.name in named]
            waiting = [(each, since) for each, since in waiting if each.name not in named]
            waiting += [(rest, attribution.bad) for rest in rests if rest]
        return attributions + [_spread(start, bad, symptom) for symptom, start in waiting]

    def _rest(self, whole: Symptom, part: Symptom, attribution: Attribution, bad: str) -> Symptom | None:
        """What is left of a change of speed after a culprit that explains only some of it."""
        if attribution.outcome == "spread" or attribution.bad == bad or whole.change is None or part.change is None:
            return None
        left = math.log1p(whole.change) - math.log1p(part.change)
        if left * whole.change < 0 or abs(left) < self._racer.resolution / 2:
            return None
        return _as_shown(self._racer.race(attribution.bad, bad, whole.rows), whole)

    def _search(self, good: str, bad: str, symptom: Symptom, others: Sequence[Symptom]) -> Attribution:
        for _ in range(_ATTEMPTS):
            before, suspects = self._narrow(good, bad, symptom)
            if len(suspects) == 1 and (parents := commits.parents(self._git, suspects[0])):
                before = parents[0]
            if attribution := self._confirm(before, suspects, symptom, others):
                return self._inside_merge(attribution) or attribution
            self._prober.forget()  # a probe may have taken a wrong turn
        return _spread(good, bad, symptom)

    def _narrow(self, good: str, bad: str, symptom: Symptom) -> tuple[str, list[str]]:
        """The last commit without the symptom, and those after it up to the first one with it."""
        line = [good, *(commits.between(self._git, good, bad) or [bad])]
        low, high, skipped = 0, len(line) - 1, set[int]()
        while middle := _next_probe(low, high, skipped):
            shown = self._prober.shows(good, line[middle], symptom)
            if shown is None:
                skipped.add(middle)
            else:
                low, high = (low, middle) if shown else (middle, high)
        return line[low], line[low + 1 : high + 1]

    def _confirm(
        self, before: str, suspects: Sequence[str], symptom: Symptom, others: Sequence[Symptom]
    ) -> Attribution | None:
        """With a fresh race, which also looks for the cause."""
        # A geometric mean must be raced with no other rows.
        others = [] if symptom.kind == "mean" else [each for each in others if each.kind != "mean"]
        rows = list(dict.fromkeys(row for each in (symptom, *others) for row in each.rows))
        resolution = min(resolution_for(each, self._racer.resolution) for each in (symptom, *others))
        report = self._racer.race(before, last := suspects[-1], rows, resolution, explain=True)
        if not shows(report, symptom):
            return None
        described = commits.describe_line(self._git, last, len(suspects))
        return Attribution(
            key=last,
            outcome="found" if len(suspects) == 1 else "untestable",
            symptoms=[shown for each in (symptom, *others) if (shown := _as_shown(report, each))],
            good=before,
            bad=last,
            culprit=described[0] if len(suspects) == 1 else None,
            candidates=described if len(suspects) > 1 else [],
            evidence=report,
        )

    def _inside_merge(self, attribution: Attribution) -> Attribution | None:
        """The commit on the merged branch, if a single one there has all the merge's symptoms."""
        parents = commits.parents(self._git, attribution.bad) if attribution.culprit else []
        if len(parents) != 2 or not (fork := self._git.ask("merge-base", *parents)):
            return None
        if not self._prober.shows(fork, parents[1], attribution.symptoms[0]):
            return None
        inner = self._search(fork, parents[1], attribution.symptoms[0], attribution.symptoms[1:])
        alike = len(inner.symptoms) == len(attribution.symptoms) and all(
            abs((outer.change or 0) - (each.change or 0)) < self._racer.resolution
            for outer, each in zip(attribution.symptoms, inner.symptoms, strict=True)
        )
        # Recovery and whatever is left to explain are measured on the main line.
        on_main_line = inner.model_copy(update={"good": attribution.good, "bad": attribution.bad})
        return on_main_line if inner.culprit and alike else None


def _next_probe(low: int, high: int, skipped: set[int]) -> int | None:
    """Commits that can't be tested come in stretches. So it looks for a stretch's ends, and then only samples it."""
    known = [low, *sorted(index for index in skipped if low < index < high), high]
    gaps = list(pairwise(known))
    for chosen in ([gaps[0], gaps[-1]], gaps if len(gaps) <= _MOST_SKIPS else []):
        start, end = max(chosen, key=lambda gap: gap[1] - gap[0], default=(0, 0))
        if end - start > 1:
            return (start + end + 1) // 2
    return None


def _as_shown(report: Report, symptom: Symptom) -> Symptom | None:
    """With the size that it has in this report."""
    if not shows(report, symptom):
        return None
    same = (each for each in symptoms_of(report) if each.name == symptom.name and each.kind in OF_SPEED)
    return next(same, symptom)


def _spread(good: str, bad: str, symptom: Symptom) -> Attribution:
    return Attribution(key=f"range-{good[:12]}-{bad[:12]}", outcome="spread", symptoms=[symptom], good=good, bad=bad)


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
