"""The wording of a comparison: recommendation first, changed rows next, the rest folded."""

from collections import Counter
from collections.abc import Collection, Sequence

from bot.core.plan import Side
from bot.core.values import format_option
from bot.judge.costs import FAILING_COSTS
from bot.judge.results import GOOD_VERDICTS, Report, RowResult, Verdict
from bot.report import figures
from bot.report.notes import COST_TITLES, cost_text, costs_past_limits, notes, reproduce_command
from bot.report.page import MARKS, Column, Fold, Line, Note, Page, Quoted, Span, Strong, Table, Tone, listing, name

_RECOMMENDATIONS: dict[Verdict, tuple[Tone, str]] = {
    "ok": ("good", "OK to merge"),
    "improvement": ("better", "Recommended to merge"),
    "inconclusive": ("unsure", "Check before merging"),
    "regression": ("bad", "Not recommended to merge"),
    "error": ("bad", "No recommendation"),
}
# Everything a row can be but unchanged and accurate, worst first: its tone and the words that count it.
_FINDINGS: dict[str, tuple[Tone, str]] = {
    "failed": ("bad", "failed"),
    "slower": ("bad", "slower"),
    "broken": ("bad", "out of tolerance"),
    "compile_seconds": ("bad", "slower to compile"),
    "peak_bytes": ("bad", "using more memory"),
    "running_bytes": ("bad", "using more memory while running"),
    "leaked_bytes": ("bad", "leaking memory"),
    "leaked_handles": ("bad", "leaking descriptors or threads"),
    "busy_children": ("bad", "leaving a process spinning"),
    "flaky": ("unsure", "flaky"),
    "inconclusive": ("unsure", "inconclusive"),
    "uncompared": ("unsure", "not compared"),
    "unchecked-outputs": ("unsure", "with outputs that can't be checked"),
    "drifted": ("unsure", "less accurate"),
    "kernels": ("unsure", "with more kernels"),
    "unavailable": ("unsure", "unavailable"),
    "already-failing": ("unsure", "already out of tolerance"),
    "plausible": ("unsure", "checked only for shape and scale"),
    "one-input-set": ("unsure", "not checked for stale outputs"),
    "faster": ("better", "faster"),
    "fixed": ("better", "back in tolerance"),
    "new": ("better", "new"),
}
_HEADLINED: dict[Verdict, tuple[str, ...]] = {
    "regression": ("failed", "slower", "broken", *FAILING_COSTS),
    "inconclusive": ("flaky", "inconclusive", "uncompared", "unchecked-outputs"),
    "improvement": ("faster", "fixed"),
}
# They fail nothing, but a green headline would hide them.
_CAVEATS = ("drifted", "kernels", "unavailable", "already-failing", "plausible", "one-input-set")
_ALWAYS_SHOWN = ("compile_seconds", "peak_bytes", "kernels")
_MOST_NAMED = 20
_COLUMNS = (
    Column("Test", "left"),
    *map(Column, ("Batch", "Rate new", "Rate old", "Diff", "Interval")),
    Column("Accuracy", "left"),
    Column("", "center"),
)


def comparison_page(report: Report) -> Page:
    changed = sorted((row for row in report.rows if _findings(row)), key=_worst_first)
    unchanged = [row for row in report.rows if not _findings(row)]
    folds = []
    if unchanged:
        limit = figures.resolution(report.plan.resolution)
        folds.append(Fold(f"{len(unchanged)} unchanged (any change is under {limit})", _table(unchanged)))
    if costed := [row for row in report.rows if row.base.costs or row.head.costs]:
        folds.append(Fold("Compile time, memory and kernels (old → new)", _cost_table(costed)))
    page_notes, footer = list(notes(report, changed)), _footer(report)
    # It takes every row to see a change that only the geometric mean shows.
    on_average = report.geometric_mean and report.geometric_mean.flagged
    needs_all = (on_average and all(row.speed != on_average for row in changed)) or not 0 < len(changed) <= _MOST_NAMED
    models = report.plan.models if needs_all else [row.name for row in changed]
    reproduce: Line = ["Reproduce: ", Quoted(reproduce_command(report.plan, models))]
    if changed or report.verdict != "ok":
        page_notes.append(Note(reproduce))
    else:
        footer = [*footer, " ", *reproduce]
    tone, recommendation = _RECOMMENDATIONS[report.verdict]
    caveats = _counts(report, _CAVEATS) if report.verdict in GOOD_VERDICTS else []
    return Page(
        "unsure" if caveats else tone,
        f"{recommendation}: {_reason(report)}" + (f", but {', '.join(caveats)}" if caveats else ""),
        _summary(report),
        _table(changed),
        page_notes,
        folds,
        footer,
    )


def _findings(row: RowResult) -> list[str]:
    speed: str = row.speed
    if row.is_speed_undecided:
        speed = "flaky" if row.head.flaky else speed if speed == "inconclusive" else "uncompared"
    found = [speed, "unchecked-outputs" if row.unchecked_outputs else row.accuracy, *costs_past_limits(row)]
    if row.head.check and row.head.check.one_input_set:
        found.append("one-input-set")
    return [finding for finding in _FINDINGS if finding in found]


def _worst_first(row: RowResult) -> tuple[int, float]:
    return list(_FINDINGS).index(_findings(row)[0]), -abs(row.change or 0)


def _counts(report: Report, findings: Collection[str]) -> list[str]:
    counts = Counter(finding for row in report.rows for finding in _findings(row))
    return [
        f"{counts[finding]} {words}"
        for finding, (_, words) in _FINDINGS.items()
        if counts[finding] and finding in findings
    ]


def _reason(report: Report) -> str:
    if report.verdict == "error":
        return "nothing was compared" if report.problems[0].kind == "nothing-compared" else "the samples don't add up"
    if report.verdict == "ok":
        return f"no slowdown of {figures.resolution(report.plan.resolution)} or more"
    on_average = "slower on average" if report.verdict == "regression" else "faster on average"
    return ", ".join(_counts(report, _HEADLINED[report.verdict])) or on_average


def _summary(report: Report) -> Line:
    caveats = _CAVEATS if report.verdict in GOOD_VERDICTS else ()
    counts = _counts(report, _FINDINGS.keys() - {*_HEADLINED.get(report.verdict, ()), *caveats})
    if unchanged := sum(not _findings(row) for row in report.rows):
        counts.append(f"{unchanged} unchanged")
    line: list[Span] = [f"{', '.join(counts)}. "] if counts else []
    if mean := report.geometric_mean:
        line.append(f"Geometric mean {figures.percent(mean.change)} ({figures.interval(mean.interval)}). ")
    base, head = report.plan.base, report.plan.head
    line += ["Head ", *_side(head), " against base ", *_side(base), "."]
    if (base.source_digest, base.overrides) == (head.source_digest, head.overrides):
        line.append(" Both sides are the same code, so this shows only the noise.")
    if report.shard:
        line.append(f" This is shard {report.shard} of {report.plan.shards} alone.")
    return line


def _side(side: Side) -> Line:
    line: list[Span] = [Quoted(side.commit[:7] if side.commit else side.backend)]
    if side.edited:
        line.append(" with uncommitted edits")
    if side.overrides:
        line += [" (", *listing([Quoted(format_option(*option))] for option in side.overrides.items()), ")"]
    return line


def _table(rows: Sequence[RowResult]) -> Table:
    return Table(_COLUMNS, [_cells(row) for row in rows])


def _cells(row: RowResult) -> list[Line]:
    diff: Span = "skipped" if row.skipped else row.speed
    if row.change is not None:
        diff = figures.percent(row.change)
        if row.speed in ("slower", "faster"):
            diff = Strong(diff, _FINDINGS[row.speed][0])
    findings = _findings(row)
    cells = (
        name(row.name),
        str(row.batch),
        figures.rate(row.head.rate),
        figures.rate(row.base.rate),
        diff,
        figures.interval(row.interval) if row.interval else figures.ABSENT,
        _accuracy(row),
        MARKS[_FINDINGS[findings[0]][0] if findings else "good"],
    )
    return [[cell] for cell in cells]


def _accuracy(row: RowResult) -> str:
    text = figures.accuracy(row.accuracy, row.head.check.error if row.head.check else None)
    if row.accuracy in ("pass", "plausible", "unchecked"):
        return text
    was = f"was {figures.error(row.base.check.error)}, " if row.base.check else ""
    return f"{text} ({was}limit {figures.error(row.tolerance, 2)})"


def _cost_table(rows: Sequence[RowResult]) -> Table:
    sides = [costs for row in rows for costs in (row.base.costs, row.head.costs) if costs]
    shown = [cost for cost in COST_TITLES if cost in _ALWAYS_SHOWN or any(getattr(costs, cost) for costs in sides)]
    columns = [Column("Test", "left"), *(Column(COST_TITLES[cost]) for cost in shown), Column("Launches")]
    cells: list[list[Line]] = [
        [
            [name(row.name)],
            *([f"{cost_text(row.base.costs, cost)} → {cost_text(row.head.costs, cost)}"] for cost in shown),
            [str(row.launches)],
        ]
        for row in rows
    ]
    return Table(columns, cells)


def _footer(report: Report) -> Line:
    *fewer, most = sorted({row.threads for row in report.rows or report.plan.rows})
    threads = f"{fewer[0]} to {most} threads" if fewer else figures.counted(most, "thread")
    machines = listing([name(cpu)] for cpu in dict.fromkeys(machine.cpu for machine in report.machines))
    return [
        "Rates are samples a second; intervals are 95%. ",
        *machines,
        f", {threads}, {figures.duration(report.seconds)}.",
    ]
