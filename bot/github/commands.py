"""Reading `/benchmark` from a comment. A mistake raises InputError, with the valid values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from markdown_it import MarkdownIt
from pydantic import JsonValue

from bench_suite.errors import suggest
from bot.arguments import parse_options, parse_resolution
from bot.errors import InputError

MAX_LENGTH = 1000
_SETTINGS = ("suite", "base", "resolution", "head", "base.OPTION", "head.OPTION")
_COMMAND = re.compile(r"\s*/benchmark(?:\s+(.*))?", re.I)
# A bracketed list or a quoted string may hold spaces and commas.
_WORD = re.compile(r"""(?:\[[^\]]*\]|\{[^}]*\}|"[^"]*"|[^\s,])+""")


@dataclass(frozen=True)
class Benchmark:
    models: tuple[str, ...] = ()
    suite: str | None = None
    base: str | None = None
    resolution: float | None = None
    sha: str | None = None
    base_options: dict[str, JsonValue] = field(default_factory=dict)
    head_options: dict[str, JsonValue] = field(default_factory=dict)
    bisect: bool = False


@dataclass(frozen=True)
class Help:
    pass


@dataclass(frozen=True)
class Stop:
    pass


@dataclass(frozen=True)
class Accept:
    reason: str


Command = Benchmark | Help | Stop | Accept


def find_commands(body: str) -> list[str]:
    """What follows `/benchmark` on each line that starts with it, outside quotes, code, lists and HTML."""
    return [(match[1] or "").strip() for line in _plain_lines(body) if (match := _COMMAND.fullmatch(line))]


def parse_command(lines: list[str]) -> Command:
    if len(set(lines)) > 1:
        raise InputError("a comment can hold only one command")
    if len(lines[0]) > MAX_LENGTH:
        raise InputError(f"a command can be at most {MAX_LENGTH} characters long")
    verb, _, rest = " ".join(lines[0].split()).partition(" ")
    match verb.lower().rstrip(":.,"):
        case "help" | "--help":
            return Help()
        case "cancel" if rest:
            raise InputError("cancel takes nothing after it, and stops every run of this pull request")
        case "cancel":
            return Stop()
        case "accept" if not rest:
            raise InputError("accept needs a reason, as in: /benchmark accept the old kernel was wrong")
        case "accept":
            return Accept(rest)
        case "bisect":
            search = _parse_benchmark(rest)
            if search.base_options or search.head_options:
                raise InputError("bisect takes no options for one side, as every commit would differ by them")
            return replace(search, bisect=True)
    return _parse_benchmark(lines[0])


def _plain_lines(body: str) -> Iterator[str]:
    # Without these rules, a glob keeps its stars and brackets.
    parser = MarkdownIt("commonmark").disable(["emphasis", "link", "image", "reference"])
    for block in parser.parse(body.removeprefix("\ufeff")):
        if block.type == "inline" and block.level == 1:
            shown = {"softbreak": "\n", "hardbreak": "\n", "html_inline": "{}", "code_inline": "`{}`", "text": "{}"}
            spans = (shown.get(span.type, "").format(span.content.replace("\n", " ")) for span in block.children or [])
            yield from "".join(spans).split("\n")


def _parse_benchmark(text: str) -> Benchmark:
    models: list[str] = []
    settings: dict[str, str] = {}
    options: dict[str, list[str]] = {"base": [], "head": []}
    for word in _WORD.findall(re.sub(r"\s*=\s*|\s+(?=%)", lambda gap: gap[0].strip(), text.replace("`", ""))):
        key, equals, value = word.partition("=")
        if not equals and re.fullmatch(r"[0-9a-f]{7,64}", word, re.I):
            key, equals, value = "head", "=", word
        side, dot, option = key.partition(".")
        if not equals:
            models.append(word)
        elif dot and side.lower() in options:
            options[side.lower()].append(f"{option}={value}")
        elif key.lower() not in _SETTINGS:
            raise InputError(f"unknown setting {key!r}; {suggest(key.lower(), _SETTINGS)}")
        elif not value or settings.setdefault(key.lower(), value.strip('"')) != value.strip('"'):
            raise InputError(f"{key.lower()}= needs exactly one value")
    try:
        return Benchmark(
            models=tuple(models),
            suite=settings.get("suite"),
            base=settings.get("base"),
            resolution=parse_resolution(settings["resolution"]) if "resolution" in settings else None,
            sha=settings["head"].lower() if "head" in settings else None,
            base_options=parse_options(options["base"]),
            head_options=parse_options(options["head"]),
        )
    except ValueError as error:
        raise InputError(str(error)) from error
