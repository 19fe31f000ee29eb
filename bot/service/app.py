"""Starting the service, and keeping it going. It is built to be killed, and has no other way of stopping."""

import fcntl
import logging
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import uvicorn
from starlette.applications import Starlette

from bot.core.errors import InputError
from bot.github.api.app import App
from bot.service.context import Context
from bot.service.db.database import Database, Host
from bot.service.db.queues import Queues, Work
from bot.service.db.runs import Store
from bot.service.runs import pull_requests, searches
from bot.service.runs.monitor import RETRY_SECONDS, Monitor, catch_up
from bot.service.settings import Settings
from bot.service.web.pages import pages_app
from bot.service.web.webhook import webhook_app
from bot.service.worker.caches import WorkerCache
from bot.service.worker.measure import Measurer
from bot.service.worker.sandbox import OuterSandbox
from bot.system.environment import scrub

Address = tuple[str, int]

_ROUND_SECONDS = 0.5
_CATCH_UP_SECONDS = 300
_log = logging.getLogger(__name__)


class _Scrubbing(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return scrub(super().format(record))


def run(settings: Settings, webhooks: Address, pages: Address) -> None:
    _start_log()
    app = _app(settings)
    host = Host(name=_claim(settings.data), is_server=settings.is_server, measures=settings.measures)
    listeners = [_listen(address) for address in (webhooks, pages)] if settings.is_server else []
    os.environ["XDG_CACHE_HOME"] = str(settings.data / "checkouts")  # the server's own, which are short-lived
    if settings.measures:
        sandbox, cache = OuterSandbox(settings), WorkerCache(settings.data, settings.cache_bytes)
        sandbox.check(cache.begin())
    database = Database(settings)
    context = Context(settings, host, app, Store(database), Queues(database, host.name))
    servers = [each.name for each in context.living_hosts() if each.is_server and each.name != host.name]
    if settings.is_server and servers:
        raise InputError(f"{servers[0]} is this database's server already: start this machine with --worker")
    context.store.beat(host)  # before it takes any work
    _repeat(partial(context.store.beat, host), min(5, settings.worker_timeout / 6))
    handlers: dict[Work, Callable[..., None]] = {}
    if settings.measures:
        handlers["measure"] = Measurer(context, sandbox, cache).measure
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: os._exit(0))  # the sandbox dies with us, and the next start goes on
    if settings.is_server:
        _serve(context, handlers, *listeners)
    else:
        context.queues.launch(handlers)
    _log.info("%s is ready", host.name)
    while True:
        signal.pause()


def _start_log() -> None:
    """To stderr only, so the service fills no file."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Scrubbing("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("bot").setLevel(logging.INFO)


def _app(settings: Settings) -> App:
    key_file = settings.private_key_file
    try:
        return App(settings.api_url, settings.app_id, key_file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read PERFBOT_PRIVATE_KEY_FILE, {key_file}: {error.strerror}") from error
    except Exception as error:  # the libraries' errors share no base class
        raise InputError(f"{key_file} is not the App's private key, an RSA key in a .pem file") from error


def _claim(data: Path) -> str:
    """Locks the data folder for as long as we live, and gives the name under which this machine holds work."""
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    label = data / "machine-name"
    descriptor = os.open(label, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"another perfbot serve is using {data}: give this one a --data-dir of its own") from None
    if not label.read_text():
        label.write_text(secrets.token_hex(3))
    return f"{socket.gethostname()}-{label.read_text().strip()}"


def _listen(address: Address) -> socket.socket:
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {address[0]} port {address[1]}: {error.strerror}") from error


def _serve(
    context: Context, handlers: Mapping[Work, Callable[..., None]], webhooks: socket.socket, pages: socket.socket
) -> None:
    """What the server does that a worker doesn't. It returns once everything runs, in threads."""
    own: dict[Work, Callable[..., None]] = {
        "start": pull_requests.start,
        "start-night": searches.start_night,
        "search": searches.search,
        "show": pull_requests.show,
        "finish": pull_requests.finish,
    }
    context.queues.launch({**handlers, **{work: partial(handler, context) for work, handler in own.items()}})
    for repository in context.settings.repositories:
        context.store.served(repository)  # from now on, even if GitHub is down
        _repeat(partial(catch_up, context, repository), _CATCH_UP_SECONDS)
        if not (context.settings.sites / repository / "index.html").exists():  # as after a restore
            threading.Thread(target=searches.draw_dashboard, args=(context, repository), daemon=True).start()
    monitor = Monitor(context)
    _repeat(monitor.make_round, _ROUND_SECONDS)
    _repeat(monitor.retry_refused_results, RETRY_SECONDS)
    _repeat(monitor.forget_old_runs, 3600)
    _answer(webhook_app(context.settings, context.queues, monitor.is_healthy), webhooks, "Webhooks")
    _answer(pages_app(context, is_local=ip_address(pages.getsockname()[0]).is_loopback), pages, "Pages")


def _answer(app: Starlette, listener: socket.socket, what: str) -> None:
    _log.info("%s: %s port %d", what, *listener.getsockname()[:2])
    config = uvicorn.Config(app, log_config=None, log_level="error", access_log=False, server_header=False, ws="none")
    threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True).start()


def _repeat(action: Callable[[], object], seconds: float) -> None:
    def loop() -> None:
        while True:
            try:
                action()
            except Exception:
                _log.exception("A periodic action failed, and will be tried again")
                time.sleep(5)
            time.sleep(seconds)

    threading.Thread(target=loop, daemon=True).start()
