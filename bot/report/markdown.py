"""A page as GitHub markdown, whole or within a size limit."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

import jinja2

from bot.report.page import MARKS, Line, Note, Page, Quoted, Span, Strong, Table, one_line, printable

# Words that GitHub leaves alone: no emphasis, link, mention, issue number, emoji code or list marker.
_INERT = re.compile(
    r"(?!.*(?:www\.|gh-\d))(?!\d+[.)](?: |$))[a-z0-9]+(?:(?:[-_. ]| \(|\) ?)[a-z0-9]+)*\)?", re.I | re.A
)
_SHORTENED = Note(["This report is too long to show in full. `perfbot report` on the run's samples prints all of it."])


def render_markdown(page: Page) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("templates", "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"line": render_line, "cell": _cell, "fenced": _fenced}
    return environment.get_template("report.md.j2").render(page=page, marks=MARKS)


def render_line(line: Line) -> str:
    return "".join(map(_span, line))


def _cell(line: Line) -> str:
    return render_line(line).replace("|", "\\|")


def _span(span: Span) -> str:
    if isinstance(span, Strong):
        return f"**{span.text}**"
    if not isinstance(span, Quoted):
        return span
    text = one_line(span.text).strip() or "?"
    if span.is_name and _INERT.fullmatch(text):
        return text
    # Escaping doesn't stop GitHub from linking mentions and URLs. A code span does.
    ticks, pad = _backticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _fenced(log: str) -> str:
    fence = _backticks(log, 3)
    return f"{fence}text\n{printable(log)}\n{fence}"


def _backticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def truncated_markdown(page: Page, limit: int) -> str:
    """At most `limit` bytes of UTF-8. What matters least goes first, and the worst rows go last."""
    if len((text := render_markdown(page)).encode()) <= limit:
        return text
    page = replace(page, notes=[*page.notes, _SHORTENED])
    cuts = (
        (_cut_folds, 0, max((len(fold.table.rows) for fold in page.folds), default=0)),
        (_cut_notes, 1, len(page.notes)),
        (_cut_table, 1, len(page.table.rows)),
        (_cut_notes, 0, 0),
    )
    for cut, fewest, most in cuts:
        page, fits = _keep_most(page, cut, range(max(most, fewest), fewest - 1, -1), limit)
        if fits:
            return render_markdown(page)
    return render_markdown(Page(page.tone, page.headline, [], Table([], []), [_SHORTENED], [], []))


def _keep_most(page: Page, cut: Callable[[Page, int], Page], counts: range, limit: int) -> tuple[Page, bool]:
    first = bisect_left(counts, True, key=lambda count: len(render_markdown(cut(page, count)).encode()) <= limit)
    return cut(page, counts[min(first, len(counts) - 1)]), first < len(counts)


def _cut_folds(page: Page, count: int) -> Page:
    return replace(page, folds=[replace(fold, table=_first_rows(fold.table, count)) for fold in page.folds if count])


def _cut_notes(page: Page, count: int) -> Page:
    return replace(page, notes=[*page.notes[:-1][:count], _SHORTENED])


def _cut_table(page: Page, count: int) -> Page:
    return replace(page, table=_first_rows(page.table, count))


def _first_rows(table: Table, count: int) -> Table:
    left_out = len(table.rows) - count
    more = [[[f"… and {left_out} more"], *([""] for _ in table.columns[1:])]] if left_out > 0 else []
    return replace(table, rows=[*table.rows[:count], *more])
