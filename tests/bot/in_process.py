"""The `perfbot` command without the second that it takes to start."""

import contextlib
import io
from types import SimpleNamespace
from unittest import mock

from bot.cli.main import main


def run_in_process(words):
    with (
        mock.patch("sys.argv", words),
        mock.patch("signal.signal"),
        mock.patch("bot.cli.main.harden_streams"),  # the streams here are no files
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
    ):
        try:
            main.main()
        except SystemExit as stop:
            code = stop.code
    return SimpleNamespace(exit_code=code, stdout=stdout.getvalue(), stderr=stderr.getvalue())
