"""What a report shows, and whether another report shows it too."""

from collections.abc import Iterator

from bot.judge.results import Report, RowResult
from bot.nightly.records import Kind, Symptom

OF_SPEED: tuple[Kind, ...] = ("slower", "mean", "faster")
OF_ACCURACY: tuple[Kind, ...] = ("broken", "drifted", "fixed")
HARMLESS: tuple[Kind, ...] = ("faster", "drifted", "fixed")
_COARSEST = 0.5


def symptoms_of(report: Report) -> list[Symptom]:
    """Harmful ones first, and of those the largest slowdown."""
    found = [
        Symptom(kind=kind, rows=(row.name,), change=row.change if kind in OF_SPEED else None, metric=row.metric)
        for row in report.rows
        for kind in _kinds(row)
    ]
    mean = report.geometric_mean
    if mean and mean.flagged == "slower" and all(symptom.kind != "slower" for symptom in found):
        rows = tuple(row.name for row in report.rows if row.change is not None)
        found.append(Symptom(kind="mean", rows=rows, change=mean.change))
    return sorted(found, key=lambda symptom: (symptom.kind in HARMLESS, -abs(symptom.change or 0)))


def shows(report: Report, symptom: Symptom) -> bool | None:
    """None if the report can't tell."""
    rows = [row for row in report.rows if row.name in symptom.rows]
    if not rows or any(row.skipped or row.base.failure for row in rows):
        return None
    if symptom.kind in _kinds(rows[0]):
        return True
    if any(row.head.failure for row in rows):
        return False if symptom.kind == "unbuildable" else None
    if any(row.head.flaky for row in rows):  # a crash that has become rare has not gone
        return None
    if symptom.kind == "mean":
        if not report.geometric_mean:
            return None
        is_unclear = any(row.speed == "inconclusive" for row in rows)
        return report.geometric_mean.flagged == "slower" or (None if is_unclear else False)
    if symptom.kind == "broken" and rows[0].accuracy in ("already-failing", "unchecked"):
        return None
    if symptom.kind == "drifted":
        return rows[0].accuracy == "broken"
    return None if symptom.kind in OF_SPEED and rows[0].speed == "inconclusive" else False


def resolution_for(symptom: Symptom, usual: float) -> float:
    """Fine enough to tell a commit with the symptom from one without, and no finer."""
    if symptom.change is None:
        return _COARSEST
    return min(usual, max(usual / 2, abs(symptom.change)))


def _kinds(row: RowResult) -> Iterator[Kind]:
    if row.speed == "failed":
        yield "unbuildable" if row.head.failure and row.head.failure.stage == "build" else "failed"
    if row.speed in ("slower", "faster"):
        yield "slower" if row.speed == "slower" else "faster"
    if row.base.check:  # a row that is new has not changed
        yield from (kind for kind in OF_ACCURACY if kind == row.accuracy)
    yield from row.risen_costs
