"""The one exception that bad suites, models and inputs raise."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_MESSAGE_LENGTH = 1000
_MOST_LISTED = 40


class SuiteError(Exception):
    """A bad suite, model or input. The message is one printable line, whatever text it quotes."""

    def __init__(self, message: str) -> None:
        line = " ".join(message.split())[:MAX_MESSAGE_LENGTH]
        super().__init__("".join(character if character.isprintable() else "?" for character in line))


def suggest(unknown: str, valid: Iterable[str]) -> str:
    """The end of an "unknown name" message: the nearest valid name, if one is near, and the others."""
    names = list(valid)
    folded = {name.casefold(): name for name in names}
    nearest = get_close_matches(unknown.casefold(), folded, n=1)
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    listing = f"valid: {', '.join(names[:_MOST_LISTED]) or 'none'}{more}"
    return f"did you mean {folded[nearest[0]]!r}? ({listing})" if nearest else listing
