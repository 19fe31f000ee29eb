"""What a command prints: its progress, and its result in the chosen format. And its exit code."""

import contextlib
import io
import json
import signal
import sys
from collections.abc import Iterator
from enum import StrEnum
from typing import TYPE_CHECKING, TextIO

import typer

from bench_suite.errors import SuiteError
from bot.core.errors import DISK_FULL, InputError, RunError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

    from bot.compare.progress import Progress
    from bot.core.plan import Record
    from bot.judge.calibration import Calibration
    from bot.judge.peers import PeersReport
    from bot.judge.results import Report
    from bot.report.page import Page

EXIT_CODES = {"ok": 0, "improvement": 0, "regression": 1, "inconclusive": 3, "error": 3}
_BAD_INPUT = 2


class Format(StrEnum):
    terminal = "terminal"
    markdown = "markdown"
    json = "json"


def show(result: "Report | PeersReport | Calibration", output: Format) -> int:
    from bot.judge.calibration import Calibration
    from bot.judge.results import Report
    from bot.report.calibration import calibration_page
    from bot.report.comparison import comparison_page
    from bot.report.peers import peers_page

    if isinstance(result, Report):
        page = comparison_page(result)
    else:
        page = calibration_page(result) if isinstance(result, Calibration) else peers_page(result)
    print_result(result, page, output)
    return EXIT_CODES[result.verdict]


def print_result(result: "Record", page: "Page", output: Format) -> None:
    from rich.console import Console

    from bot.report.markdown import render_markdown
    from bot.report.terminal import print_page

    if output == Format.json:
        typer.echo(result.model_dump_json(indent=2, ensure_ascii=True))
    elif output == Format.markdown:
        typer.echo(render_markdown(page), nl=False)
    else:
        print_page(page, Console())


def _is_bad_input(error: Exception) -> bool:
    # A full disk can surface as git's error or the zoo's.
    return isinstance(error, InputError | SuiteError) and DISK_FULL not in str(error)


@contextlib.contextmanager
def verdict_on_error(output: Format) -> Iterator[None]:
    """A script that reads the JSON gets a verdict even if the run breaks off."""
    try:
        yield
    except Exception as error:
        if output == Format.json and not _is_bad_input(error):
            from bot.system.environment import scrub

            typer.echo(json.dumps({"verdict": "error", "rows": [], "error": scrub(str(error))}))
        raise


class _Unheeded(io.FileIO):
    """Once the reader has gone, as with `| head`, the rest is dropped. Typer and Rich would exit with 1."""

    def write(self, data: "ReadableBuffer", /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return memoryview(data).nbytes


def _hardened(stream: TextIO) -> TextIO:
    raw = _Unheeded(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, errors="replace", line_buffering=True)


@contextlib.contextmanager
def console_progress() -> Iterator["Progress"]:
    """On stderr: a live line in a terminal, and a line a step in a log."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from bot.compare.progress import Progress

    # It is redrawn only between launches, as an animation would take CPU from the race.
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False) as live:

        def show(text: str) -> None:
            if live.console.is_interactive:
                live.update(Text(f"{text}…", "dim"), refresh=True)
            else:
                live.console.print(Text(text), soft_wrap=True)

        yield Progress(show)


def run_command(app: typer.Typer) -> None:
    """Whatever goes wrong ends in an exit code that can't be taken for a verdict."""
    sys.stdout, sys.stderr = _hardened(sys.stdout), _hardened(sys.stderr)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda received, _: sys.exit(128 + received))  # unwinds, so everything is cleared up
    try:
        app()
    except (InputError, SuiteError, RunError, OSError) as error:
        from bot.report.page import one_line
        from bot.system.environment import scrub

        typer.echo(f"error: {one_line(scrub(str(error)))}", err=True)
        sys.exit(_BAD_INPUT if _is_bad_input(error) else EXIT_CODES["error"])
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(EXIT_CODES["error"])  # Python's own status, 1, would read as a regression
