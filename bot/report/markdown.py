"""A page as GitHub markdown."""

import re

import jinja2

from bot.report.page import MARKS, Line, Page, Quoted, Span, Strong, one_line, printable

# Words that GitHub leaves alone: no emphasis, link, mention, issue number, emoji code or list marker.
_INERT = re.compile(
    r"(?!.*(?:www\.|gh-\d))(?!\d+[.)](?: |$))[a-z0-9]+(?:(?:[-_. ]| \(|\) ?)[a-z0-9]+)*\)?", re.I | re.A
)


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
