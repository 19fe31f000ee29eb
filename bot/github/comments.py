"""The bot's comments on a pull request. Each opens with a hidden key, which makes it unique, and the bot's memory."""

import base64
import re
import zlib
from typing import TypeVar

from bot.core.plan import Record
from bot.github.api.client import Client, Comment

MAX_BYTES = 65_000
_MAX_MEMORY = 2**22
_MARKER = re.compile(r"<!-- perfbot:1 (\S+) (\S*) -->")

Memory = TypeVar("Memory", bound=Record)


def encode(memory: Record | None) -> str:
    data = memory.model_dump_json(exclude_defaults=True).encode() if memory else b""
    return base64.b64encode(zlib.compress(data)).decode() if data else ""


class Thread:
    """A comment counts only if the bot wrote it, as anyone can paste a marker."""

    def __init__(self, github: Client, pull: int) -> None:
        self._github, self._pull = github, pull
        self._comments: dict[str, Comment] = {}
        self._read()

    def comment(self, key: str) -> Comment | None:
        return self._comments.get(key)

    def keys(self, prefix: str) -> list[str]:
        return [key for key in self._comments if key.startswith(prefix)]

    def text(self, key: str) -> str:
        return self._comments[key].body.partition("\n")[2] if key in self._comments else ""

    def recall(self, key: str, model: type[Memory]) -> Memory | None:
        """None if there is no such comment, or if an edit by hand has damaged it."""
        if key not in self._comments or not (marker := _MARKER.match(self._comments[key].body)):
            return None
        try:
            return model.model_validate_json(zlib.decompressobj().decompress(base64.b64decode(marker[2]), _MAX_MEMORY))
        except (ValueError, zlib.error):
            return None

    def write(self, key: str, text: str, memory: Record | None = None) -> None:
        body = f"<!-- perfbot:1 {key} {encode(memory)} -->\n{text}"
        if key not in self._comments:
            doubted = False

            def landed() -> Comment | None:
                nonlocal doubted
                doubted = True
                return self._read().get(key)

            created = self._github.create_comment(self._pull, body, landed)
            if doubted:  # the first attempt may have landed after we looked
                self._read()
            self._comments.setdefault(key, created)
        comment = self._comments[key]
        if comment.body.rstrip() != body.rstrip():
            self._github.edit_comment(self._pull, comment.id, body)
            self._comments[key] = Comment(comment.id, body, comment.url, comment.updated)

    def remove(self, key: str) -> None:
        if comment := self._comments.pop(key, None):
            self._github.delete_comment(self._pull, comment.id)

    def _read(self) -> dict[str, Comment]:
        """Of two comments with one key, the later is deleted."""
        self._comments = {}
        for comment in self._github.own_comments(self._pull):
            marker = _MARKER.match(comment.body)
            if marker and self._comments.setdefault(marker[1], comment).id != comment.id:
                self._github.delete_comment(self._pull, comment.id)
        return self._comments
