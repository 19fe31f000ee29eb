"""Webhook payloads, cut down to the events that the bot acts on."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field, JsonValue, ValidationError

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


class _Head(BaseModel):
    sha: Sha


class _Pull(BaseModel):
    number: int
    head: _Head
    draft: bool = False


class _PullPayload(BaseModel):
    action: str
    pull_request: _Pull
    changes: dict[str, JsonValue] = {}

    def event(self) -> Changed | None:
        due = self.action in _MEASURED_ACTIONS or (self.action == "edited" and "base" in self.changes)
        pull = self.pull_request
        return Changed(pull.number, pull.head.sha) if due and not pull.draft else None


class _Group(BaseModel):
    head_sha: Sha
    base_sha: Sha
    head_ref: str = Field(pattern=QUEUE_BRANCH)


class _QueuePayload(BaseModel):
    action: str
    merge_group: _Group

    def event(self) -> Queued | None:
        group = self.merge_group
        return queued(group.head_ref, group.head_sha, group.base_sha) if self.action == "checks_requested" else None


class _User(BaseModel):
    login: str
    type: str


class _Comment(BaseModel):
    id: int
    user: _User
    body: str
    created_at: datetime


class _Issue(BaseModel):
    number: int
    pull_request: JsonValue = None


class _CommentPayload(BaseModel):
    action: str
    issue: _Issue
    comment: _Comment

    def event(self) -> Commented | None:
        comment = self.comment
        # An edit may be someone else's words under the author's name.
        if self.action != "created" or self.issue.pull_request is None or comment.user.type == "Bot":
            return None
        return Commented(self.issue.number, comment.id, comment.user.login, comment.body, comment.created_at)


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
