"""A request as it travels to a worker, and the outer sandbox's entry point, which runs the pipeline for it.

The sandbox runs `python -I -m bot.service.worker.task FD`. The order and the messages are lines of JSON on the
descriptor FD. Each side gets a sandbox of its own inside.
"""

import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from bench_suite.errors import SuiteError
from bot.compare import pipeline
from bot.compare.progress import Progress
from bot.compare.request import Request, Supervision
from bot.core.errors import RunError
from bot.core.plan import Record, Role
from bot.core.samples import Samples
from bot.github.commits import MergeConflict
from bot.github.outcomes import ErrorKind, cause_of
from bot.judge.schedule import NextStep, Schedule
from bot.system.environment import allowed_environment
from bot.system.sandbox import TRUSTED, Sandbox


class Task(Record):
    version: Literal[2] = 2
    repository: str
    request: Request  # the worker points it at a clone of its own
    owners: dict[Role, str]  # whose code each side is
    cache: str | None = None  # the owner of its cache, if it may not use the repository's

    @model_validator(mode="before")
    @classmethod
    def _read_version_1(cls, stored: Any) -> Any:
        """A task that was in the queue at an upgrade."""
        if not isinstance(stored, dict) or stored.get("version") != 1:
            return stored
        names = {"exam": "config_from", "own_rows": "added_rows"}
        request = {names.get(name, name): value for name, value in stored["asked"].items()}
        return stored | {"version": 2, "request": request | {"base": stored["base"]}}

    @property
    def commits(self) -> list[str]:
        named = self.request.base, self.request.head, self.request.config_from, *self.request.merged
        return sorted({each for each in named if isinstance(each, str)})


class Order(Record):
    """What the sandbox's process is told."""

    task: Task | None  # None only tries the sandbox out
    system: list[Path]
    earlier: Samples | None = None
    cache_is_shared: bool = True


class Message(Record):
    """What it answers, any number of times."""

    progress: str = ""
    samples: Samples | None = None  # until the end, only the rows that are settled
    end: Literal["done", "error", "needs-own-cache"] | None = None
    error: str = ""
    error_kind: ErrorKind | None = None

    @classmethod
    def failure(cls, error: Exception) -> "Message":
        kinds: dict[type[Exception], ErrorKind] = {SuiteError: "suite", MergeConflict: "conflict"}
        kind = next((kind for each, kind in kinds.items() if isinstance(error, each)), None)
        return cls(end="error", error=cause_of(error).encode(errors="replace").decode(), error_kind=kind)


class _NeedsOwnCache(Exception):
    """A pull request's own models are loaded by this process, so it may not write what other runs read."""


class _Reporter(Progress):
    def __init__(self, send: Callable[[Message], None]) -> None:
        super().__init__(lambda text: send(Message(progress=text)))
        self._send, self._sent = send, list[object]()

    def measuring(self, schedule: Schedule, step: NextStep) -> None:
        """A row's launches are of one machine, so only a row that needs no more of them can be handed on."""
        samples = schedule.samples
        settled = [row for row in samples.rows if not schedule.is_open(row.name)]
        if settled != self._sent:
            self._send(Message(samples=samples.model_copy(update={"rows": settled})))
            self._sent = [*settled]
        super().measuring(schedule, step)


def _measure(order: Order, task: Task, send: Callable[[Message], None]) -> Samples:
    def before_added_rows() -> None:
        if order.cache_is_shared:
            raise _NeedsOwnCache

    sandboxes = {role: Sandbox(owner, order.system) for role, owner in task.owners.items()}
    return pipeline.measure(task.request, _Reporter(send), Supervision(sandboxes, order.earlier, before_added_rows))


def _try_sandbox(order: Order) -> None:
    sandbox, command = Sandbox(TRUSTED, order.system), [sys.executable, "-I", "-S", "-c", "pass"]
    with sandbox.start(command, cwd=Path("/"), environment=allowed_environment([])) as group:
        if group.exit_code(timeout=60) != 0:
            raise RunError(group.fail("run").failure.log)


def main() -> None:
    connection = socket.socket(fileno=int(sys.argv[1]))
    connection.set_inheritable(False)

    def send(message: Message) -> None:
        connection.sendall(message.model_dump_json().encode() + b"\n")

    send(Message(progress="Starting"))
    order = Order.model_validate_json(connection.makefile("rb").readline())
    try:
        if order.task:
            send(Message(end="done", samples=_measure(order, order.task, send)))
        else:
            _try_sandbox(order)
            send(Message(end="done"))
    except _NeedsOwnCache:
        send(Message(end="needs-own-cache"))
    except Exception as error:
        send(Message.failure(error))


if __name__ == "__main__":
    main()
