"""Values as people type them, in a command or a config. A bad one raises ValueError with an example."""

import contextlib
import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from bench_suite.values import MAX_NAME, MAX_OPTIONS, check_value

if TYPE_CHECKING:
    from pydantic import JsonValue


def parse_resolution(text: str) -> float:
    # Without the sign, 0.5 could mean a half or half a percent.
    match = re.fullmatch(r"\s*(\d*\.?\d+)\s*%\s*", text)
    if not match or not 0.1 <= float(match[1]) <= 50:
        raise ValueError(f"a resolution is a percentage from 0.1% to 50%, such as 3%, not {text!r}")
    return float(match[1]) / 100


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,3})\s*/\s*(\d{1,3})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"a shard is written 1/4, 2/4, 3/4 or 4/4, not {text!r}")
    return int(match[1]), int(match[2])


def parse_models(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def parse_options(pairs: Iterable[str]) -> "dict[str, JsonValue]":
    """`key=value` pairs. A value is JSON, or a list of words in brackets, or else a string."""
    options: dict[str, JsonValue] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or not key.isidentifier():
            raise ValueError(f"an option is written key=value, such as target=avx2, not {pair!r}")
        if key == "threads":
            raise ValueError("threads is set by each row of the suite, and is the same for both sides")
        if len(key) > MAX_NAME or len(options) == MAX_OPTIONS:
            raise ValueError(f"a side takes up to {MAX_OPTIONS} options, with names up to {MAX_NAME} characters")
        options[key] = _parse_value(value)
        check_value(options[key])
    return options


def format_option(key: str, value: "JsonValue") -> str:
    """The text that `parse_options` reads back as the same option."""
    bare = isinstance(value, str) and _parse_value(value.strip()) == value
    return f"{key}={value if bare else json.dumps(value)}"


def _parse_value(text: str) -> "JsonValue":
    if text.lower() in ("true", "false"):  # "False" as a string would be true
        return text.lower() == "true"
    with contextlib.suppress(ValueError, RecursionError):
        value: JsonValue = json.loads(text)
        json.dumps(value, allow_nan=False)  # samples cannot store NaN or infinity, so those stay words
        return value
    if text.startswith("[") and text.endswith("]"):  # the shell has eaten the quotes of ["a","b"]
        return [word.strip(" '") for word in text[1:-1].split(",")]
    return text
