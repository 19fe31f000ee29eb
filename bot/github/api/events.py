"""Webhook payloads, cut down to the events that the bot acts on."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from pydantic import AliasPath, BaseModel, Field, JsonValue, ValidationError

from bot.core.errors import InputError
from bot.core.plan import Sha

# A pull request joins its stack only after it is opened, and then answers to another branch's config.
_MEASURED_ACTIONS = ("opened", "synchronize", "reopened", "ready_for_review", "stacked")
QUEUE_BRANCH = r"^(?:refs/heads/)?gh-readonly-queue/.+/pr-(\d+)-[0-9a-f]+$"


@dataclass(frozen=True)
class Changed:
    """A pull request has a head, or a base branch, that has not been measured."""

    pull: int
    sha: str


@dataclass(frozen=True)
class Queued:
    pull: int
    sha: str
    base: str


@dataclass(frozen=True)
class Commented:
    pull: int
    comment_id: int
    author: str
    body: str
    created: datetime


def at(path: str) -> object:
    """Where in a payload a field is, as in `pull_request.head.sha`."""
    return Field(validation_alias=AliasPath(*path.split(".")))


class _PullPayload(BaseModel):
    action: str
    pull: Annotated[int, at("pull_request.number")]
    sha: Annotated[Sha, at("pull_request.head.sha")]
    is_draft: Annotated[bool, at("pull_request.draft")] = False
    changes: dict[str, JsonValue] = {}

    def event(self) -> Changed | None:
        due = self.action in _MEASURED_ACTIONS or (self.action == "edited" and "base" in self.changes)
        return Changed(self.pull, self.sha) if due and not self.is_draft else None


class _QueuePayload(BaseModel):
    action: str
    sha: Annotated[Sha, at("merge_group.head_sha")]
    base: Annotated[Sha, at("merge_group.base_sha")]
    branch: Annotated[str, at("merge_group.head_ref"), Field(pattern=QUEUE_BRANCH)]

    def event(self) -> Queued | None:
        return queued(self.branch, self.sha, self.base) if self.action == "checks_requested" else None


class _CommentPayload(BaseModel):
    action: str
    number: Annotated[int, at("issue.number")]
    pull_request: Annotated[JsonValue, at("issue.pull_request")] = None
    id: Annotated[int, at("comment.id")]
    author: Annotated[str, at("comment.user.login")]
    author_type: Annotated[str, at("comment.user.type")]
    body: Annotated[str, at("comment.body")]
    created: Annotated[datetime, at("comment.created_at")]

    def event(self) -> Commented | None:
        # An edit may be someone else's words under the author's name.
        if self.action != "created" or self.pull_request is None or self.author_type == "Bot":
            return None
        return Commented(self.number, self.id, self.author, self.body, self.created)


_PAYLOADS: dict[str, type[_PullPayload | _QueuePayload | _CommentPayload]] = {
    "pull_request": _PullPayload,
    "merge_group": _QueuePayload,
    "issue_comment": _CommentPayload,
}


def read_event(name: str, payload: bytes) -> Changed | Queued | Commented | None:
    """None for an event that asks for nothing."""
    try:
        return _PAYLOADS[name].model_validate_json(payload).event() if name in _PAYLOADS else None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"not a {name} payload: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


def queued(branch: str, sha: str, base: str) -> Queued:
    """Only the name of its branch ties an entry of the merge queue to its pull request."""
    return Queued(int(branch.rsplit("-", 2)[1]), sha, base)
