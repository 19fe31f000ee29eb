"""The wording of a bisection, a night and an issue."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.judge.results import Report, Verdict
from bot.nightly.records import Attribution, Commit, Kind, Run, Symptom
from bot.nightly.state import Regression, State
from bot.report import figures
from bot.report.comparison import comparison_page
from bot.report.page import Column, Line, Note, Page, Quoted, Span, Table, Tone, listing, name

TONES: dict[Verdict, Tone] = {
    "ok": "good",
    "improvement": "better",
    "inconclusive": "unsure",
    "regression": "bad",
    "error": "bad",
}
_KINDS: dict[Kind, str] = {
    "slower": "is slower",
    "mean": "are slower on average",
    "drift": "has drifted slower",
    "faster": "is faster",
    "unbuildable": "doesn't build",
    "failed": "fails",
    "broken": "is out of tolerance",
    "drifted": "is less accurate",
    "fixed": "is back in tolerance",
    "compile_seconds": "is slower to compile",
    "peak_bytes": "uses more memory",
    "running_bytes": "uses more memory while it runs",
    "leaked_bytes": "leaks memory",
    "leaked_handles": "leaks descriptors or threads",
    "busy_children": "leaves a process spinning",
    "kernels": "has more kernels",
}
_NO_TABLE = Table([], [])


def symptom_line(symptom: Symptom) -> list[Span]:
    subject: Span = name(symptom.rows[0]) if len(symptom.rows) == 1 else f"{len(symptom.rows)} rows"
    size = "" if symptom.change is None else f" ({figures.percent(symptom.change)})"
    return [subject, f" {_KINDS[symptom.kind]}{size}"]


def symptoms_line(symptoms: Sequence[Symptom]) -> list[Span]:
    return listing(map(symptom_line, symptoms), 6)


def origin_line(attribution: Attribution) -> list[Span]:
    if attribution.culprit:
        return ["The commit is ", *_commit(attribution.culprit), "."]
    if attribution.candidates:
        suspects = listing(map(_commit, attribution.candidates), 6)
        return ["No single commit can be named, as only the last of these gave a result: ", *suspects, "."]
    span: list[Span] = [Quoted(attribution.good[:7]), " and ", Quoted(attribution.bad[:7])]
    return ["No single commit causes it: it builds up between ", *span, "."]


def night_headline(run: Run) -> str:
    match run.verdict:
        case "regression":
            return f"Something got worse: {figures.counted(len(run.regressions), 'new regression')}"
        case "error":
            if run.gaps:
                return f"The run failed for {figures.counted(len(run.gaps), 'row')}"
            return "Part of the run failed" if any(point.rate for point in run.points) else "Nothing ran"
        case "inconclusive":
            return f"No new regression, but {figures.counted(len(run.unclear_rows), 'row')} stayed unclear"
        case "improvement":
            return "No new regression, and something got better"
        case "ok":
            if unrun := sum(not point.rate for point in run.points):
                return f"No new regression, but {figures.counted(unrun, 'row')} did not run"
            if run.points and all(point.speed == "new" for point in run.points):
                return "Measured, with nothing to compare with yet"
            return "Nothing new to measure" if run.is_idle else "No new regression"


def night_page(run: Run, state: State) -> Page:
    columns = [Column("Test", "left"), *map(Column, ("Rate", "Diff", "Drift")), Column("Speed", "left")]
    cells: list[list[Line]] = [
        [
            [name(point.name)],
            [figures.rate(point.rate)],
            [optional_percent(point.change)],
            [optional_percent(point.drift.change if point.drift else None)],
            [point.speed],
            [point.accuracy],
        ]
        for point in run.points
    ]
    notes = [
        Note(
            [*symptoms_line(each.symptoms), ". ", *origin_line(each.attributions[0])],
            title=[f"Open, as {_short(key)}: "],
        )
        for key, each in state.open.items()
    ]
    table = Table([*columns, Column("Accuracy", "left")], cells)
    summary = ["At ", *_commit(run.commit), "."]
    footer = ["Diff is against the last measured commit, and drift against the anchor."]
    return Page(TONES[run.verdict], night_headline(run), summary, table, [*notes, *trouble_notes(run)], [], footer)


def trouble_notes(run: Run) -> Iterator[Note]:
    if run.gaps:
        yield Note(["Not measured, and due again next time: ", *listing([name(row)] for row in run.gaps), "."])
    if run.no_row_ran:
        yield Note(["None of these rows runs: ", *listing([name(point.name)] for point in run.points), "."])
    if run.unclear_drift:
        rows = listing([name(row)] for row in run.unclear_drift)
        yield Note(["Drift is past the resolution, but within its error: ", *rows, ". A later anchor has less error."])
    for error in run.errors:
        yield Note([Quoted(error[:1000])], title=["Error: "])


def bisect_page(overall: Report, attributions: Sequence[Attribution], culprit: Commit | None) -> Page:
    notes = [Note([*symptoms_line(each.symptoms), ". ", *origin_line(each)]) for each in attributions]
    shown = comparison_page(next((each.evidence for each in attributions if each.evidence), overall))
    if culprit:
        headline = f"The commit is {culprit.sha}"
    elif attributions:
        headline = "No single commit is behind the change"
    else:
        headline = "No change was shown, so nothing was bisected"
    return replace(shown, tone="good" if culprit else "unsure", headline=headline, notes=[*notes, *shown.notes])


def issue_title(regression: Regression) -> str:
    first, *others = regression.symptoms
    text = "".join(span if isinstance(span, str) else span.text for span in symptom_line(first))
    culprit = regression.attributions[0].culprit
    return text + (f", and {len(others)} more" if others else "") + (f" since {culprit.sha[:7]}" if culprit else "")


def issue_page(regression: Regression) -> Page:
    first = regression.attributions[0]
    # GitHub links a bare SHA.
    summary = [*symptoms_line(regression.symptoms), ". ", *origin_line(first), f" Range: {first.good}...{first.bad}"]
    closing = Note(["This issue closes by itself on recovery. To accept the change, close it as not planned."])
    shown = [comparison_page(attribution.evidence) for attribution in regression.attributions if attribution.evidence]
    if not shown:
        rows = ",".join(dict.fromkeys(row for symptom in regression.symptoms for row in symptom.rows))
        command = shlex.join(["perfbot", "compare", first.good[:12], first.bad[:12], "--models", rows])
        reproduce = Note(["Reproduce, adding the nightly's `--suite`: ", Quoted(command)])
        return Page("bad", "The nightly run found a regression", summary, _NO_TABLE, [reproduce, closing], [], [])
    table = Table(shown[0].table.columns, [row for page in shown for row in page.table.rows])
    notes = [closing, Note(shown[0].summary), *(note for page in shown for note in page.notes)]
    return Page("bad", "The nightly run found a regression", summary, table, notes, [], shown[0].footer)


def pull_notice(regression: Regression, url: str) -> Line:
    found = symptoms_line(regression.symptoms)
    return ["🔴 The nightly run traced a regression to this pull request: ", *found, f". The evidence is in {url}"]


def failure_page(failures: Sequence[Run]) -> Page:
    summary = [
        f"Each run since {failures[0].recorded:%Y-%m-%d} has left something unmeasured. This closes when one works."
    ]
    return Page("bad", "The nightly run keeps failing", summary, _NO_TABLE, list(trouble_notes(failures[-1])), [], [])


def row_status(speed: str, accuracy: str | None, is_step: bool) -> tuple[Tone, str]:
    """Of a row with no open regression."""
    if speed in ("failed", "unavailable", "gap", "inconclusive"):
        return "bad" if speed == "failed" else "unsure", "not measured" if speed == "gap" else speed
    if accuracy in ("broken", "already-failing"):
        return "bad", "out of tolerance"
    if speed == "new":
        return "unsure", "not compared yet"
    if accuracy == "unchecked":
        return "unsure", "accuracy unchecked"
    if speed == "slower":
        return "unsure", "slower, accepted" if is_step else "slower, unconfirmed"
    return ("better", "faster") if speed == "faster" and is_step else ("good", "steady")


def reason(comparison: Page) -> str:
    """Its headline without the advice on merging."""
    text = comparison.headline.partition(": ")[2]
    return text[:1].upper() + text[1:]


def optional_percent(change: float | None) -> str:
    return figures.ABSENT if change is None else figures.percent(change)


def _commit(commit: Commit) -> list[Span]:
    return [Quoted(commit.sha[:7]), " ", Quoted(commit.title), " by ", Quoted(commit.author)]


def _short(key: str) -> str:
    return key if "-" in key else key[:7]
