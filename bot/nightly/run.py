"""The measuring of a night, or of one shard of it. This builds the compiler, so it needs no token."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bot.compare.series import installed_peers
from bot.judge.peers import judge_peers
from bot.nightly.bisect import Bisector
from bot.nightly.changes import resolution_for, shows
from bot.nightly.confirmation import confirm_changes
from bot.nightly.drift import race_drift
from bot.nightly.plan import Night, RowPlan
from bot.nightly.racer import RACE_ERRORS, Racer
from bot.nightly.records import Attribution, Point, Results, Symptom
from bot.system.environment import scrub

_PEER_RESOLUTION = 0.05
_MOST_CAUSE = 500  # characters
_WAY_OUT = "If that lasts, set `anchor` in the config, or --anchor, to a commit that works, such as HEAD's."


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
            confirmed = confirm_changes(racer, night.commit.sha, plans)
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
    drifts = race_drift(racer, head, points, watched, untried)
    results.points[:] = [each.model_copy(update={"drift": drifts.rows.get(each.name, each.drift)}) for each in points]
    results.unclear_drift.extend(drifts.unclear)
    _add_errors(results, "Drift is unknown", drifts.unknown)
    for name in drifts.recovered:
        results.recovered.setdefault(watched[name].key, []).append(watched[name].symptom.name)
    if symptoms := [Symptom(kind="drift", rows=(name,), change=drifts.rows[name].change) for name in drifts.sunk]:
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
