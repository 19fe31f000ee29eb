"""A report's content, free of any format. A plain string is ours; text from anywhere else is wrapped in `Quoted`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["good", "better", "unsure", "bad"]


@dataclass(frozen=True)
class Quoted:
    """Untrusted. A name may be shown bare, if nothing in it could be taken for markup."""

    text: str
    is_name: bool = False


@dataclass(frozen=True)
class Strong:
    text: str
    tone: Tone


Span = str | Quoted | Strong
Line = Sequence[Span]


@dataclass(frozen=True)
class Column:
    title: str
    align: Literal["left", "right", "center"] = "right"


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Line]]


@dataclass(frozen=True)
class Note:
    line: Line
    log: str = ""  # untrusted
    table: Table | None = None
    title: Line = ()  # opens the line, in bold


@dataclass(frozen=True)
class Fold:
    title: str
    table: Table


@dataclass(frozen=True)
class Page:
    tone: Tone
    headline: str
    summary: Line
    table: Table
    notes: Sequence[Note]
    folds: Sequence[Fold]
    footer: Line


MARKS: dict[Tone, str] = {"good": "✅", "better": "🔆", "unsure": "🟡", "bad": "🔴"}


def name(text: str) -> Quoted:
    return Quoted(text, is_name=True)


def listing(lines: Iterable[Line], most: int = 12, separator: str = ", ") -> list[Span]:
    items = list(lines)
    spans = [span for line in items[:most] for span in (separator, *line)][1:]
    return [*spans, f" and {len(items) - most} more"] if len(items) > most else spans


def printable(text: str) -> str:
    """Without escape sequences and other characters that would steer a terminal or reorder text."""
    return "".join(c if c.isprintable() or c == "\n" else " " if c.isspace() else "?" for c in text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
