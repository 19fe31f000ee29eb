"""A worker's one kind of work: it fetches a task's commits, and watches over the jail that measures them."""

import contextlib
import errno
import logging
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bot.core.errors import RunError
from bot.core.samples import Samples
from bot.github.merges import with_merges
from bot.github.outcomes import cause_of
from bot.report.page import one_line
from bot.service.clones import copy_clone
from bot.service.context import Context
from bot.service.tasks import Message, Order, Task
from bot.service.worker.caches import Caches, DiskLimit
from bot.service.worker.sandbox import Jail
from bot.system.sandbox import TRUSTED

_MACHINE_LOCK = "\0perfbot-measuring"  # an abstract socket is one for all users, and goes with its process
_ASK_SECONDS = 1
_MAX_TEXT = 2000
_log = logging.getLogger(__name__)


class _NoLongerMine(Exception):
    """It was cancelled, or this machine was given up for dead."""


class Measurer:
    def __init__(self, context: Context, jail: Jail, caches: Caches) -> None:
        self._context, self._jail, self._caches = context, jail, caches

    def measure(self, part: str, text: str) -> None:
        store = self._context.store
        store.claim_part(part, self._context.machine.name)
        with contextlib.suppress(_NoLongerMine), self._machine_to_itself(part):
            if store.part(part).done:  # only now, as what held the machine may have been an earlier attempt
                return
            _log.info("Measuring %s", part)
            try:
                self._end(part, self._attempt(part, Task.model_validate_json(text)))
            except _NoLongerMine:
                raise
            except Exception as error:
                self._caches.trim()  # first, as the database may be on a disk that has been filled
                self._end(part, Message(end="error", error=cause_of(error)))
            finally:
                self._caches.trim()

    def _end(self, part: str, end: Message) -> None:
        result = end.samples.model_dump_json() if end.samples else ""
        cause, is_suite_error = one_line(end.error)[:_MAX_TEXT], end.end == "suite-error"
        if self._context.queues.is_mine(part):  # a machine that was frozen before its claim may have made it since
            self._context.store.claim_part(part, self._context.machine.name)
        self._update(part, done=True, result=result, error=cause, is_suite_error=is_suite_error)

    def _attempt(self, part: str, task: Task) -> Message:
        scratch, owner = self._caches.begin(), task.owners["head"]
        self._update(part, progress="Fetching")
        copy_clone(self._context, task.repository, task.commits, scratch / "clone")
        task = Task.of(with_merges(task.request(scratch / "clone")), task.repository, task.owners, task.cache)
        saved = self._context.store.result(part)
        earlier = Samples.model_validate_json(saved) if saved else None
        order = Order(
            task=task,
            clone=scratch / "clone",
            system=self._jail.system,
            earlier=earlier,
            cache_is_shared=not task.cache,
        )
        try:
            end = self._follow(part, order, scratch, self._caches.folder(task.repository, task.cache))
            if end.end == "needs-own-cache":
                order = order.model_copy(update={"cache_is_shared": False})
                end = self._follow(part, order, scratch, self._caches.folder(task.repository, owner))
        except DiskLimit:
            if owner != TRUSTED:
                self._caches.drop_tools(owner)  # or what it wrote there would push everything else out
            raise
        return end

    def _follow(self, part: str, order: Order, scratch: Path, cache: Path) -> Message:
        limit, check_mine = self._context.settings.time_limit, self._checker(part)
        deadline = time.monotonic() + limit
        with contextlib.closing(self._jail.run(order, scratch, cache)) as messages:
            for message in messages:
                if message and message.end:
                    return message
                self._caches.check()
                if message and message.samples:
                    self._update(part, result=message.samples.model_dump_json())
                elif message:
                    self._update(part, progress=one_line(message.progress)[:_MAX_TEXT])
                check_mine()
                if time.monotonic() > deadline:
                    break
        raise RunError(f"it passed the machine's time limit of {limit:g} s")

    @contextlib.contextmanager
    def _machine_to_itself(self, part: str) -> Iterator[None]:
        check_mine = self._checker(part)
        with socket.socket(socket.AF_UNIX) as lock:
            while True:
                try:
                    lock.bind(_MACHINE_LOCK)
                    break
                except OSError as error:
                    if error.errno != errno.EADDRINUSE:
                        raise
                check_mine()
                time.sleep(0.2)
            yield

    def _checker(self, part: str) -> Callable[[], None]:
        due = 0.0

        def check() -> None:
            nonlocal due
            if time.monotonic() >= due:
                due = time.monotonic() + _ASK_SECONDS
                if not self._context.queues.is_mine(part):
                    raise _NoLongerMine

        return check

    def _update(self, part: str, **values: object) -> None:
        self._context.store.update_part(part, self._context.machine.name, **values)
