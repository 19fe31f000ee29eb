"""What the server does that a worker doesn't."""

import gc
import logging
import socket
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from ipaddress import ip_address

import uvicorn
from starlette.applications import Starlette

from bot.github.api.retries import GitHubError, outlasting_outages
from bot.service.context import Context
from bot.service.db.queues import Work
from bot.service.deliveries import Delivery
from bot.service.repeating import repeat
from bot.service.runs import finish, nights, search, start
from bot.service.runs.catch_up import catch_up
from bot.service.runs.monitor import Watcher
from bot.service.runs.republish import Republisher
from bot.service.web.pages import pages_app
from bot.service.web.webhook import webhook_app

_ROUND_SECONDS = 0.5
_STALLED_SECONDS = 30
_CATCH_UP_SECONDS = 300
_REPUBLISH_SECONDS = 30
_log = logging.getLogger(__name__)


def serve(
    context: Context, handlers: Mapping[Work, Callable[..., None]], webhooks: socket.socket, pages: socket.socket
) -> None:
    """Returns once everything runs, in threads."""
    own: dict[Work, Callable[..., None]] = {
        "start": start.start,
        "start-night": nights.start_night,
        "search": search.search,
        "show": finish.show,
        "finish": finish.finish,
    }
    context.queues.launch({**handlers, **{work: partial(handler, context) for work, handler in own.items()}})
    watcher, last_round = Watcher(context), time.monotonic()

    def make_round() -> None:
        nonlocal last_round
        watcher.make_round()
        last_round = time.monotonic()

    def is_healthy() -> bool:
        return time.monotonic() < last_round + _STALLED_SECONDS

    def save(deliveries: Sequence[Delivery]) -> None:
        context.queues.add_once([start.turn_for(delivery) for delivery in deliveries])

    for repository in context.settings.repositories:
        context.store.marks(repository)  # it is served from now on, even if GitHub is down
        repeat(partial(_catch_up, context, repository), _CATCH_UP_SECONDS)
        if not (context.settings.sites / repository / "index.html").exists():  # as after a restore
            threading.Thread(target=nights.draw_dashboard, args=(context, repository), daemon=True).start()
    repeat(make_round, _ROUND_SECONDS)
    repeat(Republisher(context).make_round, _REPUBLISH_SECONDS)
    repeat(watcher.forget_old_runs, 3600)
    # A delivery gives up the interpreter at each call to the database, and must not wait long to have it back.
    sys.setswitchinterval(0.0005)
    gc.freeze()
    _answer(webhook_app(context.settings, save, is_healthy), webhooks, "Webhooks")
    _answer(pages_app(context, is_local=ip_address(pages.getsockname()[0]).is_loopback), pages, "Pages")


def _catch_up(context: Context, repository: str) -> None:
    try:
        with outlasting_outages():
            catch_up(context, repository)
    except GitHubError as error:
        hint = " Is the App installed there, with its permissions?" if error.status in (401, 403, 404) else ""
        _log.warning("Can't catch up with %s: %s.%s", repository, error, hint)


def _answer(app: Starlette, listener: socket.socket, what: str) -> None:
    _log.info("%s: %s port %d", what, *listener.getsockname()[:2])
    config = uvicorn.Config(app, log_config=None, log_level="error", access_log=False, server_header=False, ws="none")
    threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()
