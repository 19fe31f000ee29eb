"""A page's lines as HTML."""

from html import escape

from markupsafe import Markup

from bot.report.page import Line, Span, Strong, one_line


def render_line(line: Line) -> Markup:
    return Markup("".join(map(_span, line)))


def _span(span: Span) -> str:
    if isinstance(span, str):
        return escape(span)
    if isinstance(span, Strong):
        return f'<strong class="{span.tone}">{escape(span.text)}</strong>'
    text = escape(one_line(span.text))
    return text if span.is_name else f"<code>{text}</code>"
