"""The one exception that bad suites, models and inputs raise."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_MESSAGE_LENGTH = 1000


class SuiteError(Exception):
    """A bad suite, model or input. The message is one printable line, whatever text it quotes."""

    def __init__(self, message: str) -> None:
        line = " ".join(message.split())[:MAX_MESSAGE_LENGTH]
        super().__init__("".join(character if character.isprintable() else "?" for character in line))


def suggest(unknown: str, valid: Iterable[str]) -> str:
    """The end of an "unknown name" message: the nearest valid name, if one is near, and all of them."""
    names = list(valid)
    nearest = get_close_matches(unknown, names, n=1)
    listing = f"valid: {', '.join(names) or 'none'}"
    return f"did you mean {nearest[0]!r}? ({listing})" if nearest else listing
