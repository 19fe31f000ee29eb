"""The listing of a suite."""

from collections.abc import Sequence

from bench_suite.suites import Row, bundled_suites
from bot.report.page import Column, Line, Page, Table, name

_COLUMNS = [Column("Row", "left"), Column("Source", "left"), Column("Batch"), Column("Threads"), Column("Precision")]


def models_page(suite: str, rows: Sequence[Row], is_built: bool) -> Page:
    cells: list[list[Line]] = [
        [[name(row.name)], [name(row.source)], [str(row.batch)], [str(row.threads)], [row.precision]] for row in rows
    ]
    headline = f"{len(rows)} {'row' if len(rows) == 1 else 'rows'}{', built' if is_built else ''}"
    footer = [f"The bundled suites are {', '.join(bundled_suites())}."]
    return Page("good", headline, ["From the suite ", name(suite), "."], Table(_COLUMNS, cells), [], [], footer)
