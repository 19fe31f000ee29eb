"""The `perfbot` command without the second that it takes to start."""

import contextlib
import io
import os
from types import SimpleNamespace
from unittest import mock

from bot.cli.main import main
from tests.conftest import Repository, Run


def run_in_process(words):
    with (
        mock.patch("sys.argv", words),
        mock.patch("signal.signal"),
        mock.patch("bot.cli.output._hardened", lambda stream: stream),  # the streams here are no files
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        contextlib.redirect_stderr(io.StringIO()) as stderr,
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    return SimpleNamespace(exit_code=code, stdout=stdout.getvalue(), stderr=stderr.getvalue())


class InProcessRepository(Repository):
    """A command gets a process of its own only if it is given options for one, or is started with `start`."""

    def perfbot(self, *arguments, **options):
        if options:
            return super().perfbot(*arguments, **options)
        with contextlib.chdir(self.root), mock.patch.dict(os.environ, self.environment, clear=True):
            run = run_in_process(["perfbot", *map(str, arguments)])
        return Run(arguments, run.exit_code, run.stdout, run.stderr)
