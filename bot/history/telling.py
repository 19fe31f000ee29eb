"""Progress through a long history."""

import time
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

Tell = Callable[[str], None]
Item = TypeVar("Item")


def counting(items: Collection[Item], what: str, tell: Tell) -> Iterator[Item]:
    """Tells how far the loop has come once a second, so a short one says nothing."""
    due = time.monotonic() + 1
    for done, item in enumerate(items):
        if time.monotonic() >= due:
            tell(f"{done} of {len(items)} {what}")
            due = time.monotonic() + 1
        yield item
