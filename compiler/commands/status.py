"""Shows on stderr what a command is busy with: a spinner on a terminal, and a line now and then in a log."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from compiler.progress import PROGRESS

_QUIET_SECONDS, SECONDS_A_LINE = 1.5, 10.0  # in a log


class _Activity(logging.Handler):
    """Its text follows the compiler's progress."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = self.text = title

    def emit(self, record: logging.LogRecord) -> None:
        self.text = f"{self._title}: {record.getMessage()}"


@contextmanager
def status(title: str) -> Iterator[None]:
    activity = _Activity(title)
    PROGRESS.setLevel(logging.DEBUG)
    PROGRESS.addHandler(activity)
    try:
        with _spinner(activity) if sys.stderr.isatty() else _log_lines(activity):
            yield
    finally:
        PROGRESS.removeHandler(activity)


def _spinner(activity: _Activity) -> Any:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("dots")

    def updated() -> Spinner:
        spinner.update(text=activity.text)
        return spinner

    return Live(console=Console(stderr=True), get_renderable=updated, refresh_per_second=8, transient=True)


@contextmanager
def _log_lines(activity: _Activity) -> Iterator[None]:
    done = threading.Event()

    def write_lines() -> None:
        seconds = _QUIET_SECONDS
        while not done.wait(seconds):
            print(activity.text, file=sys.stderr)
            seconds = SECONDS_A_LINE

    writer = threading.Thread(target=write_lines, daemon=True)
    writer.start()
    try:
        yield
    finally:
        done.set()
        writer.join()
