"""A page as markdown within a size limit. What matters least goes first, and the worst rows go last."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from bot.report.markdown import render_markdown
from bot.report.page import Note, Page, Table

_SHORTENED = Note(["This report is too long to show in full. `perfbot report` on the run's samples prints all of it."])


def truncated_markdown(page: Page, limit: int) -> str:
    """At most `limit` bytes of UTF-8."""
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
