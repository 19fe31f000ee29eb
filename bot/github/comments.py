"""The bot's comments on a pull request. Each opens with a hidden key, which makes it unique, and the bot's memory."""

import base64
import re
import zlib
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import Field, model_validator

from bot.core.plan import ALIASED, Record
from bot.github.acceptance import Acceptance, Finding
from bot.github.api.client import Client, Comment, Unmeasured
from bot.github.jobs import ReportTarget
from bot.judge.results import Verdict
from bot.report.markdown import render_line
from bot.report.page import Line, Quoted, listing

# The keys of the bot's comments. All but the first end in the id of the comment that asked.
REPORT = "report"
REPLY = "reply-"
ACCEPTED = "accepted-"
RUNNING = "running-"

MAX_BYTES = 65_000
MAX_BANNER_BYTES = 3000
_REASON_IN_BANNER = 150
_MAX_MEMORY = 2**22
_MARKER = re.compile(r"<!-- perfbot:1 (\S+) (\S*) -->")

Memory = TypeVar("Memory", bound=Record)


class CommentState(Record):
    """What the comment about a run remembers of it."""

    model_config = ALIASED

    target: Annotated[ReportTarget, Field(alias="ticket")]
    verdict: Verdict | None = None  # None while the run lasts
    headline: str = ""
    unmeasured: Unmeasured | None  # it has no default, so that it is always stored
    findings: list[Finding] | None = None  # None if they are too many to store
    notified: Verdict | None = None  # the bad verdict that people have been told of

    @model_validator(mode="before")
    @classmethod
    def _read_earlier_comment(cls, stored: Any) -> Any:
        """A comment without `unmeasured` says it only in its headline, in words that will never change."""
        if not isinstance(stored, dict) or "unmeasured" in stored:
            return stored
        prefix, _, why = str(stored.get("headline")).partition(": ")
        kinds = {
            "a maintainer has to allow it": "awaiting-approval",
            "the pull request has a merge conflict": "conflict",
        }
        return stored | {"unmeasured": kinds.get(why, "cancelled") if prefix == "Not measured" else None}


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


def acceptances(thread: Thread) -> list[Acceptance]:
    return [found for key in thread.keys(ACCEPTED) if (found := thread.recall(key, Acceptance))]


def acceptance_banner(accepted: Sequence[Acceptance]) -> str:
    reasons: list[Line] = [
        [Quoted(each.who), " (", Quoted(each.why[:_REASON_IN_BANNER]), ")"] for each in accepted[::-1]
    ]
    return render_line(["✅ **The status passes:** accepted by ", *listing(reasons, 3), "."]) if accepted else ""


def write_report(thread: Thread, state: CommentState, banner: str, report: str | None = None) -> None:
    """The banner is one line, so that it can be changed while the report under it is kept."""
    report = thread.text(REPORT).partition("\n")[2].lstrip() if report is None else report
    thread.write(REPORT, f"{'> ' + banner if banner else ''}\n\n{report}", state)
