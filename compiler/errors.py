"""The errors that a caller can cause."""

from collections.abc import Collection
from difflib import get_close_matches
from itertools import islice

_MOST_LISTED = 40


class CompilerError(Exception):
    """Base of every error that has a message meant for users."""

    def __str__(self) -> str:
        """Names come from the model, and must not steer a terminal."""
        return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in super().__str__())


class UnsupportedError(CompilerError):
    """A valid model that this compiler or this CPU cannot run."""


class ModelError(CompilerError):
    """A model or a compiled file that is unreadable or contradicts itself."""


class InputError(CompilerError, ValueError):
    """Options or input arrays that do not fit the model."""


def unknown_name(kind: str, name: object, valid: Collection[str]) -> str:
    """A message that gives the nearest valid name, if one is near, and the first of them all."""
    nearest = "".join(f"did you mean {near!r}? " for near in get_close_matches(str(name), valid, n=1))
    listed = [*islice(valid, _MOST_LISTED), *["…"] * (len(valid) > _MOST_LISTED)]
    return f"unknown {kind} {name!r}; {nearest}(valid: {', '.join(listed) or 'none'})"
