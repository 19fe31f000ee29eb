"""The listener that faces the world, and what the service keeps of each event that it is sent."""

import asyncio
import contextlib
import hashlib
import hmac
import logging
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ValidationError
from sqlalchemy.exc import SQLAlchemyError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from bot.core.errors import InputError
from bot.core.plan import Record, Sha
from bot.github.api.client import CONTEXT
from bot.github.api.events import QUEUE_BRANCH, Changed, Commented, Queued, at, read_event
from bot.service.db.queues import QueueItem, Queues
from bot.service.settings import Settings

MAX_BYTES = 25 * 2**20  # GitHub sends nothing larger
_USUAL_BYTES = 2**20
_LARGE_AT_ONCE = 4  # a stranger's body has to be held until its signature can be checked
_SECONDS = 9  # GitHub waits for 10
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rerun:
    sha: str
    sender: str
    pull: int | None = None  # "Re-run all checks" doesn't name a fork's, so it has to be read from the check run


@dataclass(frozen=True)
class Touched:
    """Some of a pull request's runs may have become pointless."""

    pull: int


Event = Changed | Queued | Commented | Rerun | Touched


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

    def queue_item(self, attempt: str = "") -> QueueItem:
        return QueueItem("start", self.repository, self.event.pull, self.key + attempt, [self.model_dump_json()])


class _Payload(BaseModel):
    action: str = ""
    repository: Annotated[str, at("repository.full_name")] = ""
    sender: Annotated[str, at("sender.login")] = ""
    pull: Annotated[int | None, at("pull_request.number")] = None
    queue_branch: Annotated[str, at("merge_group.head_ref")] = ""
    suite_sha: Annotated[Sha | None, at("check_suite.head_sha")] = None
    check_sha: Annotated[Sha | None, at("check_run.head_sha")] = None
    check_name: Annotated[str, at("check_run.name")] = ""
    check_pull: Annotated[str | None, at("check_run.external_id")] = None

    def event(self, name: str) -> Rerun | Touched | None:
        """Those that mean nothing under Actions."""
        if name == "pull_request" and self.pull and self.action in ("closed", "synchronize"):
            return Touched(self.pull)
        if name == "merge_group" and (entry := re.match(QUEUE_BRANCH, self.queue_branch)):
            return Touched(int(entry[1]))
        if name == "check_suite" and self.action == "rerequested" and self.suite_sha and self.sender:
            return Rerun(self.suite_sha, self.sender)
        pull = re.fullmatch(r"[0-9]{1,9}", self.check_pull or "") if self.check_name == CONTEXT else None
        is_pressed = name == "check_run" and self.action in ("rerequested", "requested_action") and self.sender
        return Rerun(self.check_sha, self.sender, int(pull[0])) if is_pressed and pull and self.check_sha else None


def _read_delivery(name: str, body: bytes, settings: Settings) -> Delivery | None:
    """None if it asks for nothing. Its key is from the body, as the signature doesn't cover GitHub's own id for it."""
    try:
        payload = _Payload.model_validate_json(body)
    except ValidationError as error:
        raise InputError(f"not a payload in JSON: {error.errors()[0]['msg']}") from error
    repository = settings.listed(payload.repository)
    if repository and (event := read_event(name, body) or payload.event(name)):
        return Delivery.of(repository, event, hashlib.sha256(body).hexdigest()[:32])
    return None


def webhook_app(settings: Settings, queues: Queues, is_healthy: Callable[[], bool]) -> Starlette:
    large = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def read(request: Request) -> bytes:
        body, is_large = bytearray(), False
        async with contextlib.AsyncExitStack() as held:
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
                if len(body) > _USUAL_BYTES and not is_large:
                    await held.enter_async_context(large)
                    is_large = True
        return bytes(body)

    async def webhook(request: Request) -> Response:
        _check_size(int(request.headers.get("content-length", 0)))
        if not (signature := request.headers.get("x-hub-signature-256")):
            raise HTTPException(401, "no signature: give the App a webhook secret")
        try:
            body = await asyncio.wait_for(read(request), _SECONDS)
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the body did not arrive") from None
        expected = "sha256=" + hmac.new(settings.webhook_secret.encode(), body, "sha256").hexdigest()
        if not hmac.compare_digest(signature.encode(), expected.encode()):
            raise HTTPException(401, "wrong signature: the App's webhook secret is not PERFBOT_WEBHOOK_SECRET")
        try:
            delivery = _read_delivery(request.headers.get("x-github-event", ""), body, settings)
        except InputError as error:
            raise HTTPException(400, str(error)) from error
        if not delivery:
            return PlainTextResponse("nothing to do: not a listed repository, or not an event that asks for work")
        try:
            await asyncio.wait_for(asyncio.to_thread(queues.add_once, delivery.queue_item()), _SECONDS)
        except (TimeoutError, SQLAlchemyError) as error:
            _log.warning("A delivery could not be stored: %r", getattr(error, "orig", error))
            raise HTTPException(503, "the database can't store it: see the log") from None
        return PlainTextResponse("stored", 202)

    async def health(_: Request) -> Response:
        return PlainTextResponse("ok") if is_healthy() else PlainTextResponse("the queue is stalled: see the log", 503)

    return Starlette(routes=[Route("/webhook", webhook, methods=["POST"]), Route("/healthz", health)])


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise HTTPException(413, f"the limit is {MAX_BYTES // 2**20} MB")
