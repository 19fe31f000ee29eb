"""Starting the service, and keeping it going. It is built to be killed, and has no other way of stopping."""

import fcntl
import logging
import os
import secrets
import signal
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bot.core.errors import InputError
from bot.github.api.app import App
from bot.service.context import Context
from bot.service.db.database import Database
from bot.service.db.queues import Queues, Work
from bot.service.db.runs import Machine, Store
from bot.service.repeating import repeat
from bot.service.settings import Settings
from bot.service.worker.caches import Caches
from bot.service.worker.measure import Measurer
from bot.service.worker.sandbox import Jail
from bot.system.environment import scrub

Address = tuple[str, int]

_log = logging.getLogger(__name__)


class _Scrubbing(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return scrub(super().format(record))


def run(settings: Settings, webhooks: Address, pages: Address) -> None:
    _start_log()
    app, machine = _app(settings), Machine(_claim(settings.data), settings.is_server, settings.measures)
    listeners = [_listen(address) for address in (webhooks, pages)] if settings.is_server else []
    os.environ["XDG_CACHE_HOME"] = str(settings.data / "checkouts")  # the server's own, which are short-lived
    if settings.measures:
        jail, caches = Jail(settings), Caches(settings.data, settings.cache_bytes)
        jail.check(caches.begin())
    database = Database(settings)
    context = Context(settings, machine, app, Store(database), Queues(database, machine.name))
    servers = [each.name for each in context.living_machines() if each.is_server and each.name != machine.name]
    if settings.is_server and servers:
        raise InputError(f"{servers[0]} is this database's server already: start this machine with --worker")
    context.store.beat(machine)  # before it takes any work
    repeat(partial(context.store.beat, machine), min(5, settings.worker_timeout / 6))
    handlers: dict[Work, Callable[..., None]] = {}
    if settings.measures:
        handlers["measure"] = Measurer(context, jail, caches).measure
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: os._exit(0))  # the jail dies with us, and the next start goes on
    if settings.is_server:
        from bot.service.server import serve

        serve(context, handlers, *listeners)
    else:
        context.queues.launch(handlers)
    _log.info("%s is ready", machine.name)
    while True:
        signal.pause()


def _start_log() -> None:
    """To stderr only, so the service fills no file."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Scrubbing("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("bot").setLevel(logging.INFO)


def _app(settings: Settings) -> App:
    try:
        return App(settings.api_url, settings.app_id, settings.key_file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read PERFBOT_PRIVATE_KEY_FILE, {settings.key_file}: {error.strerror}") from error
    except Exception as error:  # the libraries' errors share no base class
        raise InputError(f"{settings.key_file} is not the App's private key, an RSA key in a .pem file") from error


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
