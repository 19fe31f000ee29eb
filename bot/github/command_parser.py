"""Reading `/benchmark` from a comment. A mistake raises InputError, with the valid values."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from markdown_it import MarkdownIt

from bench_suite.errors import suggest
from bot.compare.request import Choices
from bot.core.errors import InputError
from bot.core.values import parse_options, parse_resolution

MAX_LENGTH = 1000
MAX_NESTING = 8
VERBS = ("help", "cancel", "accept", "bisect")
_SIDES = ("base", "head")
_SETTINGS = ("suite", "base", "resolution", "head", "base.OPTION", "head.OPTION")
_INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"  # they come along with text that is pasted
_COMMAND = re.compile(rf"\s*/benchmark[:.!]?(?:[\s{_INVISIBLE}]+(.*))?", re.I)
# What phones and word processors put in place of the key that was pressed.
_AS_TYPED = str.maketrans(
    dict.fromkeys("\u201c\u201d\u201e", '"')
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u2010\u2011\u2013\u2212", "-")
    | dict.fromkeys(_INVISIBLE, " ")
    | {"\u2014": "--", "\u00a0": " ", "`": ""}
)
_TOKEN = re.compile(r"""(?P<quoted>"[^"]*"|'[^']*')|\s*(?P<joined>[=%])|.""", re.S)
_CLOSERS = {"[": "]", "{": "}"}


@dataclass(frozen=True)
class Benchmark(Choices):
    base: str | None = None
    sha: str | None = None
    bisect: bool = False


@dataclass(frozen=True)
class Help:
    pass


@dataclass(frozen=True)
class Cancel:
    pass


@dataclass(frozen=True)
class Accept:
    reason: str


Command = Benchmark | Help | Cancel | Accept


def find_commands(body: str) -> list[str]:
    """What follows `/benchmark` on each line that starts with it, outside quotes, code, lists and HTML."""
    return [(match[1] or "").strip() for line in _plain_lines(body) if (match := _COMMAND.fullmatch(line))]


def parse_command(lines: list[str]) -> Command:
    if len(set(lines)) > 1:
        raise InputError("a comment can hold only one command")
    if len(lines[0]) > MAX_LENGTH:
        raise InputError(f"a command can be at most {MAX_LENGTH} characters long")
    verb, _, rest = " ".join(lines[0].split()).partition(" ")
    match verb.translate(_AS_TYPED).lower().strip(" -:.,!?"):
        case "help":
            return Help()
        case "cancel" if rest:
            raise InputError("cancel takes nothing after it, and stops every run of this pull request")
        case "cancel":
            return Cancel()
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


def _words(text: str) -> list[str]:
    """Split at spaces and commas, except in brackets, in quotes and around `=`."""
    words, expected = [""], list[str]()
    for match in _TOKEN.finditer(text.translate(_AS_TYPED)):
        token = match["joined"] or match[0]
        if match["quoted"]:  # as in a shell, single quotes around a value only hold it together
            token = json.dumps(token[1:-1], ensure_ascii=False) if expected or token[0] == '"' else token[1:-1]
        elif not expected and (token == "," or token.isspace()):
            if token == "," or not words[-1].endswith("="):
                words.append("")
            continue
        elif token in _CLOSERS:
            expected.append(_CLOSERS[token])
            if len(expected) > MAX_NESTING:
                raise InputError(f"brackets can be nested at most {MAX_NESTING} deep")
        elif token in "]}\"'" and (not expected or expected.pop() != token):
            raise InputError(f"a {token} has nothing to match it")
        words[-1] += token
    if expected:
        raise InputError(f"a {expected[-1]} is missing")
    return [word for word in words if word]


def _parse_benchmark(text: str) -> Benchmark:
    models: list[str] = []
    settings: dict[str, str] = {}
    for word in _words(text):
        if word.startswith("-"):
            raise InputError(f"unknown option {word!r}; write models and settings as in: resnet50 suite=quick")
        if "=" not in word and not re.fullmatch(r"[0-9a-f]{7,64}", word, re.I):
            models.append(word.strip('"') or word)
            continue
        key, value = _setting(word if "=" in word else f"head={word}")
        if not value or settings.setdefault(key, value) != value:
            raise InputError(f"{key}= needs exactly one value")
    try:
        base_options, head_options = (
            parse_options(f"{key.partition('.')[2]}={settings[key]}" for key in settings if key.startswith(f"{side}."))
            for side in _SIDES
        )
        return Benchmark(
            models=tuple(models),
            suite=settings.get("suite"),
            base=settings.get("base"),
            resolution=parse_resolution(settings["resolution"]) if "resolution" in settings else None,
            sha=settings["head"].lower() if "head" in settings else None,
            base_options=base_options,
            head_options=head_options,
        )
    except ValueError as error:
        raise InputError(str(error)) from error


def _setting(word: str) -> tuple[str, str]:
    """An option's value keeps its quotes, which make a string of it."""
    key, _, value = word.partition("=")
    name, dot, option = key.partition(".")
    if dot and name.lower() in _SIDES:
        return f"{name.lower()}.{option}", value
    if key.lower() not in _SETTINGS:
        valid = [f"{side}.{option}" for side in _SIDES] if dot else _SETTINGS
        raise InputError(f"unknown setting {key!r}; {suggest(key.lower(), valid)}")
    return key.lower(), value.strip('"')
