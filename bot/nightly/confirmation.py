"""Tonight's commit against the last measured one. Whatever differs is raced again, until two races agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bot.core.errors import RunError
from bot.core.samples import Samples
from bot.judge.results import Report, RowResult
from bot.judge.verdicts import judge
from bot.nightly.changes import HARMLESS, symptoms_of
from bot.nightly.plan import RowPlan
from bot.nightly.racer import Racer
from bot.nightly.records import Point, Race, Symptom

_MOST_RACES = 3


@dataclass(frozen=True)
class Confirmed:
    points: list[Point]
    races: list[Race]
    regressions: list[Symptom]  # confirmed, and not reported before
    lost: dict[str, str]  # why each row that should have been compared was not


def confirm_changes(racer: Racer, head: str, plans: Sequence[RowPlan]) -> Confirmed:
    """The rows share a base."""
    base, by_name = plans[0].base, {planned.row: planned for planned in plans}
    samples = racer.samples(base, head, list(by_name))
    reports = [judge([samples])]
    seen: dict[str, list[set[str]]] = {name: [set()] if base == head else [] for name in by_name}
    results: dict[str, tuple[RowResult, list[Symptom]]] = {}
    while True:
        _check_built(reports[-1])
        symptoms, unsure = symptoms_of(reports[-1]), []
        for row in reports[-1].rows:
            own = [each for each in symptoms if row.name in each.rows and each.kind not in by_name[row.name].reported]
            marks = {*(each.kind for each in own if each.kind not in ("drifted", "fixed")), *_doubts(row)}
            is_agreed = base == head or marks in seen[row.name] or not (marks or seen[row.name])
            results[row.name] = row, own if is_agreed and base != head else []
            seen[row.name].append(marks)
            unsure += [] if is_agreed else [row.name]
        if not unsure or len(reports) == _MOST_RACES:
            break
        reports.append(racer.race(base, head, unsure))
    no_row_ran = not any(row.base.rate for row, _ in results.values())
    lost = {
        name: cause
        for name, (row, _) in results.items()
        if (cause := _why_lost(by_name[name], row, samples.row(name).model_digest, no_row_ran=no_row_ran))
    }
    results = {name: result for name, result in results.items() if name not in lost}
    points = [
        _point(samples, by_name[name], row, symptoms, is_agreed=name not in unsure)
        for name, (row, symptoms) in results.items()
    ]
    races = [Race(purpose="confirmation" if at else "step", report=report) for at, report in enumerate(reports)]
    harmful = {each.name: each for _, symptoms in results.values() for each in symptoms if each.kind not in HARMLESS}
    return Confirmed(points, races, sorted(harmful.values(), key=lambda symptom: symptom.change or 0), lost)


def _check_built(report: Report) -> None:
    for failure in (row.head.failure for row in report.rows):
        if failure and failure.stage == "build":
            raise RunError(f"the build failed: {failure.message}: {failure.log[-500:]}")


def _doubts(row: RowResult) -> list[str]:
    return [row.speed] if row.speed in ("inconclusive", "new", "unavailable") else []


def _why_lost(planned: RowPlan, row: RowResult, model: str | None, *, no_row_ran: bool) -> str | None:
    """A base is excused only from a model that it has never run."""
    if row.skipped:
        return "the machine has too few cores" if planned.model else None
    if row.base.rate or not (failure := row.base.failure):
        return None
    is_lost = (
        (planned.model is not None and model == planned.model)
        or (failure.stage == "build" and (planned.has_built or planned.is_chosen))
        or (planned.is_chosen and no_row_ran and row.head.rate)
    )
    return f"{planned.base[:7]} failed to {failure.stage}: {failure.message}" if is_lost else None


def _point(
    samples: Samples, planned: RowPlan, row: RowResult, symptoms: Sequence[Symptom], *, is_agreed: bool
) -> Point:
    measured, kernels = samples.row(row.name), Counter[str]()
    profile = measured.inquiry.profiles.get("head") if measured.inquiry else None
    for kernel in (profile and profile.kernels) or []:
        kernels.update({kernel.kind: sum(kernel.seconds) / len(kernel.seconds)})
    low, high = (row.base.rate * (1 + end) for end in row.interval) if row.interval and row.base.rate else (None, None)
    head, drift = samples.plan.head.commit, planned.drift
    is_itself = planned.base == head
    is_new = bool(row.head.rate and not row.base.rate)
    if drift and drift.reference == planned.base and is_new and is_agreed:  # nothing can race against it
        drift = drift.model_copy(update={"reference": head})
    # A row that fails or stays unclear keeps its base, so that a slowdown behind that is still found.
    is_clear = is_new or row.speed not in ("inconclusive", "failed", "unavailable")
    return Point(
        name=row.name,
        base=planned.base,
        settled=is_itself or (is_agreed and is_clear),
        speed="new" if is_new or (is_itself and row.head.rate) else row.speed,
        change=None if is_itself else row.change,
        stepped=any(symptom.change is not None for symptom in symptoms),
        rate=row.head.rate,
        rate_low=low,
        rate_high=high,
        accuracy=row.accuracy,
        error=row.head.check.error if row.head.check else None,
        tolerance=row.tolerance,
        compile_seconds=row.head.costs.compile_seconds if row.head.costs else None,
        peak_bytes=row.head.costs.peak_bytes if row.head.costs else None,
        cpu=samples.machine.cpu,
        threads=row.threads,
        batch=row.batch,
        model_digest=measured.model_digest,
        reported=[*planned.reported, *(each.kind for each in symptoms if each.change is None)],
        drift=drift,
        kernels=dict(kernels),
    )
