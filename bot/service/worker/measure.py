"""A worker's one kind of work: it fetches a task's commits, and watches over the sandbox that measures them."""

import contextlib
import errno
import logging
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from bot.core.errors import RunError
from bot.core.samples import Samples
from bot.github.commits import with_merges
from bot.report.page import one_line
from bot.service.context import Context
from bot.service.worker.caches import DiskLimit, WorkerCache
from bot.service.worker.sandbox import OuterSandbox
from bot.service.worker.task import Message, Order, Task
from bot.system.sandbox import TRUSTED

_MACHINE_LOCK = "\0perfbot-measuring"  # an abstract socket is one for all users, and goes with its process
_ASK_SECONDS = 1
_MAX_TEXT = 2000
_log = logging.getLogger(__name__)


class _NoLongerMine(Exception):
    """It was cancelled, or this machine was given up for dead."""


class Measurer:
    def __init__(self, context: Context, sandbox: OuterSandbox, cache: WorkerCache) -> None:
        self._context, self._sandbox, self._cache = context, sandbox, cache

    def measure(self, part: str, text: str) -> None:
        self._context.update_part(part)  # so that the queue page names this host
        with contextlib.suppress(_NoLongerMine), self._machine_to_itself(part):
            if self._context.store.part(part).done:  # only now, as an earlier attempt may have held the machine
                return
            _log.info("Measuring %s", part)
            try:
                self._end(part, self._attempt(part, Task.model_validate_json(text)))
            except _NoLongerMine:
                raise
            except Exception as error:
                self._cache.trim()  # first, as the database may be on a disk that has been filled
                self._end(part, Message.failure(error))
            finally:
                self._cache.trim()

    def _end(self, part: str, end: Message) -> None:
        result = end.samples.model_dump_json() if end.samples else ""
        cause = one_line(end.error)[:_MAX_TEXT]
        self._context.update_part(part, done=True, result=result, error=cause, error_kind=end.error_kind)

    def _attempt(self, part: str, task: Task) -> Message:
        scratch, owner = self._cache.begin(), task.owners["head"]
        self._context.update_part(part, progress="Fetching")
        self._context.copy_clone(task.repository, task.commits, scratch / "clone")
        request = with_merges(replace(task.request, repository=scratch / "clone"))
        saved = self._context.store.result(part)
        earlier = Samples.model_validate_json(saved) if saved else None
        order = Order(
            task=task.model_copy(update={"request": request}),
            system=self._sandbox.system,
            earlier=earlier,
            cache_is_shared=not task.cache,
        )
        try:
            end = self._follow(part, order, scratch, self._cache.folder(task.repository, task.cache))
            if end.end == "needs-own-cache":
                order = order.model_copy(update={"cache_is_shared": False})
                end = self._follow(part, order, scratch, self._cache.folder(task.repository, owner))
        except DiskLimit:
            if owner != TRUSTED:
                self._cache.drop_tools(owner)  # or what it wrote there would push everything else out
            raise
        return end

    def _follow(self, part: str, order: Order, scratch: Path, cache: Path) -> Message:
        limit, check_mine = self._context.settings.time_limit, self._checker(part)
        deadline = time.monotonic() + limit
        with contextlib.closing(self._sandbox.run(order, scratch, cache)) as messages:
            for message in messages:
                if message and message.end:
                    return message
                self._cache.check()
                if message and message.samples:
                    self._context.update_part(part, result=message.samples.model_dump_json())
                elif message:
                    self._context.update_part(part, progress=one_line(message.progress)[:_MAX_TEXT])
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
                if not self._context.store.is_held_by(part, self._context.host.name):
                    raise _NoLongerMine

        return check
