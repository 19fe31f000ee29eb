"""A page for a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from bot.report.page import MARKS, Line, Page, Quoted, Strong, Table, Tone, one_line, printable

_STYLES: dict[Tone, str] = {"good": "bold green", "better": "bold green", "unsure": "bold yellow", "bad": "bold red"}
_UNLIMITED = 10_000


def print_page(page: Page, console: Console) -> None:
    def paragraph(text: Text) -> None:
        console.print(text, soft_wrap=True)  # the terminal wraps it, so a command can be copied whole

    paragraph(Text(f"{MARKS[page.tone]} {page.headline}", _STYLES[page.tone]))
    paragraph(_text(page.summary))
    if page.table.rows:
        console.line()
        _print_table(page.table, console)
    for note in page.notes:
        console.line()
        paragraph(Text.assemble(Text.assemble(_text(note.title), style="bold"), _text(note.line)))
        if note.table:
            _print_table(note.table, console)
        for line in printable(note.log).splitlines():
            paragraph(Text(f"  │ {line}", "dim"))
    for fold in page.folds:
        console.line()
        paragraph(Text(fold.title, "bold"))
        _print_table(fold.table, console)
    console.line()
    paragraph(_text(page.footer))


def _print_table(content: Table, console: Console) -> None:
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in content.columns:
        table.add_column(column.title, justify=column.align)
    for row in content.rows:
        table.add_row(*map(_text, row))
    # At its natural width, even in a narrow window: a squeezed table cuts digits off.
    table.width = console.measure(table, options=console.options.update_width(_UNLIMITED)).maximum
    console.print(table, crop=False)


def _text(line: Line) -> Text:
    text = Text()
    for span in line:
        if isinstance(span, Strong):
            text.append(span.text, _STYLES[span.tone])
        elif isinstance(span, Quoted):
            text.append(one_line(span.text), None if span.is_name else "cyan")
        else:
            text.append(span)
    return text
