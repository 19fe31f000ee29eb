"""What in a report can fail the status, and whether a maintainer has accepted it."""

from collections.abc import Iterator, Sequence
from typing import Literal

from bot.core.plan import Record
from bot.judge.costs import FAILING_COSTS, Cost
from bot.judge.results import Report, RowResult, Verdict

Kind = Literal["slower", "inconclusive", "failed", "broken", "mean"] | Cost
_WORSE_ERROR = 2  # times the accepted error
_WORSE_COST = 1.2  # times the accepted ratio


class Finding(Record):
    row: str  # empty for the geometric mean
    kind: Kind
    verdict: Verdict  # what it makes of the report
    amount: float = 0  # the share of throughput lost, the error, or a cost over the base's
    limit: float = 0  # the largest amount that a later run can show without being worse

    def covers(self, later: "Finding") -> bool:
        alike = later.kind == self.kind or (later.kind, self.kind) == ("inconclusive", "slower")
        return alike and later.row == self.row and later.amount <= self.limit


class Acceptance(Record):
    who: str
    why: str
    findings: list[Finding]


def findings_of(report: Report) -> list[Finding]:
    resolution = report.plan.resolution
    findings = [finding for row in report.rows for finding in _row_findings(row, resolution)]
    if mean := report.geometric_mean:
        # Even when it isn't flagged: an accepted row may tip it over the line next time.
        verdict: Verdict = "regression" if mean.flagged == "slower" else "ok"
        findings.append(_slowdown("", "mean", verdict, mean.change, resolution / 3))
    return findings


def _row_findings(row: RowResult, resolution: float) -> Iterator[Finding]:
    worst = row.interval[0] if row.interval else -1
    if row.speed == "failed":
        yield Finding(row=row.name, kind="failed", verdict="regression")
    elif row.speed == "slower" and row.change is not None:
        # A second run never gives the same figure, but a loss as large as the resolution must not slip through.
        slack = min(max((row.change - worst) / (1 + row.change), resolution / 2), resolution)
        yield _slowdown(row.name, "slower", "regression", row.change, slack)
    elif row.is_undecided:
        yield _slowdown(row.name, "inconclusive", "inconclusive", worst, resolution / 2)
    if row.accuracy == "broken" and (check := row.head.check):
        error = _rounded(max(check.error, check.variation))
        yield Finding(row=row.name, kind="broken", verdict="regression", amount=error, limit=_WORSE_ERROR * error)
    for cost in (cost for cost in row.risen_costs if cost in FAILING_COSTS):
        ratio = _rounded(getattr(row.head.costs, cost) / max(getattr(row.base.costs, cost), 1e-3))
        yield Finding(row=row.name, kind=cost, verdict="regression", amount=ratio, limit=_rounded(_WORSE_COST * ratio))


def accepted_by(findings: Sequence[Finding], acceptances: Sequence[Acceptance]) -> list[Acceptance] | None:
    """The acceptances that between them cover every finding. None if one is left over."""
    earlier: dict[str, list[tuple[int, Finding]]] = {}
    for index, acceptance in enumerate(acceptances):
        for finding in acceptance.findings:
            earlier.setdefault(finding.row, []).append((index, finding))
    used = set()
    for finding in findings:
        covering = [index for index, accepted in earlier.get(finding.row, []) if accepted.covers(finding)]
        if not covering:
            return None
        used.add(covering[-1])
    return [acceptances[index] for index in sorted(used)]


def compounded(pulls: Sequence[Sequence[Acceptance]]) -> list[Acceptance]:
    """The acceptances of pull requests that are measured together, and one for where their losses multiply."""
    given, totals = [each for own in pulls for each in own], dict[tuple[str, Kind], Finding]()
    for own in pulls:
        for key, finding in {(each.row, each.kind): each for accepted in own for each in accepted.findings}.items():
            limit = totals[key].limit if key in totals else None
            if limit is not None and finding.kind in ("slower", "inconclusive", "mean"):
                limit = 1 - (1 - limit) * (1 - finding.amount)
            elif limit is not None and finding.kind in FAILING_COSTS:
                limit *= finding.amount
            totals[key] = finding if limit is None else finding.model_copy(update={"limit": limit})
    if sum(map(bool, pulls)) < 2:
        return given
    return [given[-1].model_copy(update={"findings": list(totals.values())}), *given]


def _slowdown(row: str, kind: Kind, verdict: Verdict, change: float, slack: float) -> Finding:
    limit = 1 - (1 + change) / (1 + slack)
    return Finding(row=row, kind=kind, verdict=verdict, amount=_rounded(-change), limit=_rounded(limit))


def _rounded(value: float) -> float:
    """Findings are stored in a comment, where room is short."""
    return float(f"{value:.6g}")
