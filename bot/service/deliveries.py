"""What the service keeps of an event: no more than it acts on."""

import hashlib
import re
import time
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ValidationError

from bot.core.errors import InputError
from bot.core.plan import Record, Sha
from bot.github.api.events import QUEUE_BRANCH, Changed, Commented, Queued, read_event
from bot.github.status import CONTEXT
from bot.service.settings import Settings


@dataclass(frozen=True)
class Rerun:
    pull: int
    sha: str
    sender: str


@dataclass(frozen=True)
class RerunAll:
    sha: str
    sender: str

    @property
    def pull(self) -> int:
        """None yet: GitHub doesn't name a fork's, so it has to be read from the check run."""
        return -1


@dataclass(frozen=True)
class Touched:
    """Some of a pull request's runs may have become pointless."""

    pull: int


Event = Changed | Queued | Commented | Rerun | RerunAll | Touched


class Delivery(Record):
    version: Literal[1] = 1
    key: str  # the same however often, and by whichever way, the event arrives
    repository: str
    received: float
    event: Event

    @classmethod
    def of(cls, repository: str, event: Event, occasion: str) -> "Delivery | None":
        """`occasion` tells apart events that can happen twice. None for a comment that can't be a command."""
        if isinstance(event, Commented):
            if "/benchmark" not in event.body.lower():
                return None
            occasion = f"comment-{event.comment_id}"
        elif isinstance(event, Queued):
            occasion = f"queue-{event.sha}"
        return cls(
            key=f"{repository}#{event.pull}:{occasion}", repository=repository, received=time.time(), event=event
        )


class _Named(BaseModel):
    full_name: str = ""
    login: str = ""


class _Check(BaseModel):
    name: str
    head_sha: Sha
    external_id: str | None = None


class _Suite(BaseModel):
    head_sha: Sha


class _Group(BaseModel):
    head_ref: str


class _Numbered(BaseModel):
    number: int


class _Payload(BaseModel):
    action: str = ""
    repository: _Named | None = None
    sender: _Named | None = None
    pull_request: _Numbered | None = None
    check_run: _Check | None = None
    check_suite: _Suite | None = None
    merge_group: _Group | None = None

    def event(self, name: str) -> Rerun | RerunAll | Touched | None:
        """Those that mean nothing under Actions."""
        if name == "pull_request" and self.pull_request and self.action in ("closed", "synchronize"):
            return Touched(self.pull_request.number)
        if name == "merge_group" and self.merge_group and (entry := re.match(QUEUE_BRANCH, self.merge_group.head_ref)):
            return Touched(int(entry[1]))
        if name == "check_suite" and self.action == "rerequested" and self.check_suite and self.sender:
            return RerunAll(self.check_suite.head_sha, self.sender.login)
        check = self.check_run if name == "check_run" and self.action in ("rerequested", "requested_action") else None
        if check and self.sender and check.name == CONTEXT and re.fullmatch(r"[0-9]{1,9}", check.external_id or ""):
            return Rerun(int(check.external_id or ""), check.head_sha, self.sender.login)
        return None


def read_delivery(name: str, body: bytes, settings: Settings) -> Delivery | None:
    """None if it asks for nothing. Its key is from the body, as the signature doesn't cover GitHub's own id for it."""
    try:
        payload = _Payload.model_validate_json(body)
    except ValidationError as error:
        raise InputError(f"not a payload in JSON: {error.errors()[0]['msg']}") from error
    repository = settings.listed(payload.repository.full_name) if payload.repository else None
    if repository and (event := read_event(name, body) or payload.event(name)):
        return Delivery.of(repository, event, hashlib.sha256(body).hexdigest()[:32])
    return None
