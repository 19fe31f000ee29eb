"""The listener that faces the world: `POST /webhook` and `GET /healthz`."""

import asyncio
import contextlib
import hmac
import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from sqlalchemy.exc import SQLAlchemyError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from bot.core.errors import InputError
from bot.service.deliveries import Delivery, read_delivery
from bot.service.settings import Settings

MAX_BYTES = 25 * 2**20  # GitHub sends nothing larger
_USUAL_BYTES = 2**20
_LARGE_AT_ONCE = 4  # a stranger's body has to be held until its signature can be checked
_SECONDS = 9  # GitHub waits for 10
_log = logging.getLogger(__name__)

Save = Callable[[Sequence[Delivery]], None]


class _Inbox:
    """Deliveries that arrive together share one wait for the disk."""

    def __init__(self, save: Save) -> None:
        self._save, self._writer = save, ThreadPoolExecutor(1)
        self._waiting = deque[tuple[Delivery, Future[None]]]()

    def add(self, delivery: Delivery) -> Future[None]:
        """The future is done as soon as this one is stored, whatever has arrived since."""
        stored = Future[None]()
        stored.set_running_or_notify_cancel()  # so that it is stored even if its sender stops waiting
        self._waiting.append((delivery, stored))
        self._writer.submit(self._flush)
        return stored

    def _flush(self) -> None:
        if not (batch := [self._waiting.popleft() for _ in range(len(self._waiting))]):
            return
        try:
            self._save([delivery for delivery, _ in batch])
        except Exception as error:
            for _, stored in batch:
                stored.set_exception(error)
        else:
            for _, stored in batch:
                stored.set_result(None)


def webhook_app(settings: Settings, save: Save, is_healthy: Callable[[], bool]) -> Starlette:
    large, inbox = asyncio.Semaphore(_LARGE_AT_ONCE), _Inbox(save)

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
        expected = "sha256=" + hmac.new(settings.secret.encode(), body, "sha256").hexdigest()
        if not hmac.compare_digest(signature.encode(), expected.encode()):
            raise HTTPException(401, "wrong signature: the App's webhook secret is not PERFBOT_WEBHOOK_SECRET")
        try:
            delivery = read_delivery(request.headers.get("x-github-event", ""), body, settings)
        except InputError as error:
            raise HTTPException(400, str(error)) from error
        if not delivery:
            return PlainTextResponse("nothing to do: not a listed repository, or not an event that asks for work")
        try:
            await asyncio.wait_for(asyncio.wrap_future(inbox.add(delivery)), _SECONDS)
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
