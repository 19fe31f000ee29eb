"""One side of one row, and the command that starts its worker."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from bench_suite.cases import Case
from bot.measure.adapters import ADAPTERS
from bot.processes.sandbox import Command, Sandbox

_WORKER = Path(__file__).with_name("worker.py")


@dataclass(frozen=True)
class Subject:
    """All that is needed to start a worker for one side of one row."""

    python: Path
    checkout: Path | None
    environment: Mapping[str, str]
    backend: str
    options: Mapping[str, JsonValue]
    cache: Path
    planted: float = 0.0
    sandbox: Sandbox | None = None

    def command(self, case: Case, connection: int) -> Command:
        """In a sandbox, the worker has the questions and not the answers."""
        command: Command = [self.python, "-I", "-u", _WORKER, str(connection)]
        if not self.sandbox:
            return command
        model = sorted(set(case.model.parent.iterdir()) - set(case.references))
        readable = [
            _WORKER,
            *ADAPTERS.values(),
            *model,
            *case.inputs,
            *([self.checkout.parent] if self.checkout else []),
        ]
        return self.sandbox.confine(command, self.cache, readable=readable, writable=[self.cache], network=False)
