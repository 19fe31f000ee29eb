"""The races of a night, or of one shard of it. This builds the compiler, so it needs no token.

Tonight's commit races against each row's base. Whatever differs is raced again until two races agree, and is then
bisected. Open regressions are checked for recovery, and the drift since the anchor is measured.
"""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from bot.compare.pipeline import installed_peers
from bot.core.errors import RunError
from bot.core.samples import Samples
from bot.judge.peers import judge_peers
from bot.judge.results import Report, RowResult
from bot.judge.verdicts import judge
from bot.nightly.bisect import Bisector
from bot.nightly.changes import HARMLESS, resolution_for, shows, symptoms_of
from bot.nightly.plan import Night, RowPlan
from bot.nightly.racer import RACE_ERRORS, Racer
from bot.nightly.records import Attribution, Drift, Point, Race, Results, Symptom
from bot.system.environment import scrub

_PEER_RESOLUTION = 0.05
_MOST_CAUSE = 500  # characters
_WAY_OUT = "If that lasts, set `anchor` in the config, or --anchor, to a commit that works, such as HEAD's."
_MOST_RACES = 3
_FINE = 1 / 3  # of the resolution: how closely a ratio is measured if something hangs on it
_STANDARD_ERRORS = 3


def measure_night(racer: Racer, night: Night) -> Results:
    """A part that fails is noted and leaves a gap; the rest goes on."""
    results, by_base = Results(commit=night.commit), defaultdict[str, list[RowPlan]](list)
    for planned in night.rows:
        by_base[planned.base].append(planned)
    for base, plans in by_base.items():
        if not racer.git.commit(base):
            _add_lost(results, {planned.row: f"{base[:7]} is no longer in the repository" for planned in plans})
            continue
        with _noting(results):
            confirmed = _confirm_changes(racer, night.commit.sha, plans)
            # Before anything is kept: if the search breaks off, the next night must meet the step again.
            attributions = (
                Bisector(racer).attribute(base, night.commit.sha, confirmed.regressions) if night.anchor else []
            )
            results.points.extend(confirmed.points)
            results.races.extend(confirmed.races)
            results.found.extend(attributions)
            _add_lost(results, confirmed.lost)
    if night.anchor and results.points:
        with _noting(results):
            _add_recoveries(racer, night, results)
        _add_drift(racer, night, night.anchor, results)
    if racer.config.race_peers and any(point.rate for point in results.points):
        with _noting(results):
            results.points[:] = _with_peers(racer, night.commit.sha, results.points)
    return results


@contextlib.contextmanager
def _noting(results: Results) -> Iterator[None]:
    try:
        yield
    except RACE_ERRORS as error:
        results.errors.append(scrub(str(error)))


def _add_lost(results: Results, causes: Mapping[str, str]) -> None:
    results.lost.extend(causes)
    _add_errors(results, "Not compared", causes)


def _add_errors(results: Results, what: str, causes: Mapping[str, str]) -> None:
    """`causes` are by row. The rows come last, as a long error is cut."""
    for cause in dict.fromkeys(causes.values()):
        rows = ", ".join(name for name in causes if causes[name] == cause)
        results.errors.append(scrub(f"{what}, as {cause[:_MOST_CAUSE]}. {_WAY_OUT} Rows: {rows}"))


def _add_recoveries(racer: Racer, night: Night, results: Results) -> None:
    """A symptom has gone if two races against the last good commit both show that."""
    setups = {point.name: point.setup for point in results.points if point.rate}
    groups = defaultdict[tuple[str, str, float, str], list[Symptom]](list)
    for watch in night.watches:
        symptom = watch.symptom
        setup = setups.get(symptom.rows[0])
        if symptom.kind != "drift" and setup and watch.setup in (None, setup) and racer.git.commit(watch.good):
            alone = symptom.name if symptom.kind == "mean" else ""
            fineness = racer.resolution / (1 if resolution_for(symptom, racer.resolution) >= racer.resolution else 2)
            groups[watch.key, watch.good, fineness, alone].append(symptom)
    for (key, good, resolution, _), gone in groups.items():
        for _race in range(2):
            if rows := sorted({row for symptom in gone for row in symptom.rows if row in racer.suite_rows}):
                report = racer.race(good, night.commit.sha, rows, resolution)
                gone = [symptom for symptom in gone if shows(report, symptom) is False]
        if gone:
            results.recovered.setdefault(key, []).extend(symptom.name for symptom in gone)


def _add_drift(racer: Racer, night: Night, anchor: str, results: Results) -> None:
    head = night.commit.sha
    watched = {watch.symptom.rows[0]: watch for watch in night.watches if watch.symptom.kind == "drift"}
    points, plans = list(results.points), {planned.row: planned for planned in night.rows}
    untried = {
        each.name for each in points if plans[each.name].is_new_reference or plans[each.name].model != each.model_digest
    }
    drifts = _race_drift(racer, head, points, watched, untried)
    results.points[:] = [each.model_copy(update={"drift": drifts.rows.get(each.name, each.drift)}) for each in points]
    results.unclear_drift.extend(drifts.unclear)
    _add_errors(results, "Drift is unknown", drifts.unknown)
    for name in drifts.recovered:
        results.recovered.setdefault(watched[name].key, []).append(watched[name].symptom.name)
    if symptoms := [Symptom(kind="drift", rows=(name,), change=drifts.rows[name].change) for name in drifts.regressed]:
        results.found.append(
            Attribution(key=night.drift_key, outcome="spread", symptoms=symptoms, good=anchor, bad=head)
        )


def _with_peers(racer: Racer, head: str, points: Sequence[Point]) -> list[Point]:
    working = [point.name for point in points if point.rate]
    request = replace(racer.request, head=head, models=working, resolution=max(racer.resolution, _PEER_RESOLUTION))
    ratios = {
        row.name: {peer: result.ratio for peer, result in row.peers.items() if result.ratio}
        for row in judge_peers(racer.measure_peers(request, installed_peers(), racer.progress)).rows
    }
    return [point.model_copy(update={"peers": ratios.get(point.name, {})}) for point in points]


@dataclass(frozen=True)
class _Confirmed:
    points: list[Point]
    races: list[Race]
    regressions: list[Symptom]  # confirmed, and not reported before
    lost: dict[str, str]  # why each row that should have been compared was not


def _confirm_changes(racer: Racer, head: str, plans: Sequence[RowPlan]) -> _Confirmed:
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
    return _Confirmed(points, races, sorted(harmful.values(), key=lambda symptom: symptom.change or 0), lost)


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


@dataclass(frozen=True)
class _Drifts:
    rows: dict[str, Drift]  # what the next night starts from
    regressed: list[str]  # newly past the resolution
    recovered: list[str]
    unclear: list[str]  # past the resolution, but within the error
    unknown: dict[str, str]  # why a row's drift could not be measured


def _race_drift(
    racer: Racer, head: str, points: Sequence[Point], drifting: Collection[str], untried: Collection[str]
) -> _Drifts:
    """`drifting` are the rows that have been reported, and `untried` those that their reference has never run.

    A step is taken out by racing up to it and onwards from it. Subtracting its size would not do, as that differs from
    one CPU or model to the next.
    """
    limit = math.log1p(racer.resolution)
    points = [point for point in points if point.settled and point.rate]
    drifts = {point.name: point.drift for point in points if point.drift}
    stepped = {point.name: point.base for point in points if point.stepped and point.name in drifts}
    steady = {name: head for name in drifts if name not in stepped}

    def is_news(name: str, total: float) -> bool:
        return total > -limit / 2 if name in drifting else total < -limit

    rough, unknown = _extend(racer, drifts, steady, racer.resolution, untried)
    to_confirm = {name: head for name, drift in rough.items() if is_news(name, drift.carried) or drift.carried > limit}
    fine, failed = _extend(racer, drifts, stepped | to_confirm, racer.resolution * _FINE, set(untried) - rough.keys())
    found = _Drifts({}, [], [], [], unknown | failed)
    for name, old in drifts.items():
        new = fine.get(name) or rough.get(name)
        if name in found.unknown:  # a step must still be behind the reference, or it would be reported again as drift
            found.rows[name] = old.model_copy(update={"reference": head}) if name in stepped else old
            continue
        if new is None:  # the reference is older than the row's model
            found.rows[name] = old.model_copy(update={"reference": head, "change": math.expm1(old.carried)})
            continue
        if name in to_confirm and is_news(name, new.carried):
            is_shown = new.carried < -_STANDARD_ERRORS * math.sqrt(new.variance)
            (found.recovered if name in drifting else found.regressed if is_shown else found.unclear).append(name)
        if new.carried > limit:  # a gain must not hide a later loss
            old = Drift(anchor=old.anchor, reference=head)
        elif name in stepped:
            old = new.model_copy(update={"reference": head})
        found.rows[name] = old.model_copy(update={"change": math.expm1(new.carried)})
    return found


def _extend(
    racer: Racer, drifts: Mapping[str, Drift], ends: Mapping[str, str], resolution: float, untried: Collection[str]
) -> tuple[dict[str, Drift], dict[str, str]]:
    """Each row's drift, carried on to the commit in `ends`; and for each row whose race failed, the cause."""
    groups, extended, unknown = defaultdict(list), dict[str, Drift](), dict[str, str]()
    for name, end in ends.items():
        groups[drifts[name].reference, end].append(name)
    for (reference, end), names in groups.items():
        if reference == end:
            extended |= {name: drifts[name] for name in names}
            continue
        try:
            rows = racer.race(reference, end, names, resolution, goal="ratio").rows
        except RACE_ERRORS as error:
            unknown |= dict.fromkeys(names, str(error))
            continue
        for row in rows:
            failure = row.base.failure
            if carried := _carry(drifts[row.name], row):
                extended[row.name] = carried
            elif not failure:
                unknown[row.name] = f"the race against {reference[:7]} gave no result"
            elif failure.stage == "build" or row.name not in untried:
                unknown[row.name] = f"{reference[:7]} failed to {failure.stage}: {failure.message}"
    return extended, unknown


def _carry(drift: Drift, row: RowResult) -> Drift | None:
    if row.change is None or row.interval is None:
        return None
    # Reading a t interval as a normal one errs on the wide side.
    error = (math.log1p(row.interval[1]) - math.log1p(row.change)) / 2
    return drift.model_copy(
        update={"carried": drift.carried + math.log1p(row.change), "variance": drift.variance + error**2}
    )
