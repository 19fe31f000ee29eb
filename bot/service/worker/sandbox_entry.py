"""The outer sandbox's entry point: it runs the pipeline for one order, with each side in a sandbox of its own.

It runs as `python -I -m bot.service.worker.sandbox_entry FD`. The order and the messages are lines of JSON on the
descriptor FD.
"""

import socket
import sys
from collections.abc import Callable
from pathlib import Path

from bot.compare import pipeline
from bot.compare.progress import TextProgress
from bot.compare.request import Supervision
from bot.core.errors import RunError
from bot.core.samples import Samples
from bot.judge.schedule import NextStep, Schedule
from bot.service.tasks import Message, Order, Task
from bot.system.environment import allowed_environment
from bot.system.sandbox import TRUSTED, Sandbox


class _NeedsOwnCache(Exception):
    """A pull request's own models are loaded by this process, so it may not write what other runs read."""


class _Reporter(TextProgress):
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
