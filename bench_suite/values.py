"""What any value that a person writes, in a file or an option, must keep to."""

import re

MAX_NAME = 200
MAX_OPTIONS = 100
MAX_DEPTH = 32
TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
QUOTED_LENGTH = 80


def check_value(value: object, depth: int = 0) -> None:
    """Raises ValueError for what could not be stored as JSON, or passed on in a path, a command or a variable."""
    if depth > MAX_DEPTH:
        raise ValueError(f"a value is {TOO_DEEP}")
    if isinstance(value, str) and re.search("[\0\ud800-\udfff]", value):
        raise ValueError(f"{value[:QUOTED_LENGTH]!r} holds a NUL character, or is not UTF-8 text")
    for inner in [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ():
        check_value(inner, depth + 1)
