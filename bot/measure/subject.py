"""One side of one row, and how its worker is started."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import JsonValue

from bench_suite.cases import Case
from bot.measure.adapters import ADAPTERS
from bot.system.processes import ProcessGroup
from bot.system.sandbox import Sandbox

_WORKER = Path(__file__).with_name("worker.py")
_CACHE_PLACES = ("XDG_CACHE_HOME", "HOME", "TMPDIR")  # wherever a backend caches, the other side won't find it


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

    def start(self, case: Case, connection: int, memory_limit: int) -> ProcessGroup:
        start: Callable[..., ProcessGroup] = ProcessGroup
        if self.sandbox:
            start = partial(self.sandbox.start, readable=self._readable(case), writable=[self.cache])
        return start(
            [self.python, "-I", "-u", _WORKER, str(connection)],
            cwd=self.cache,
            environment={**self.environment, **dict.fromkeys(_CACHE_PLACES, str(self.cache))},
            pass_fds=[connection],
            memory_limit=memory_limit,
        )

    def _readable(self, case: Case) -> list[Path]:
        """The questions, and not the answers."""
        model = sorted(set(case.model.parent.iterdir()) - set(case.references))
        return [_WORKER, *ADAPTERS.values(), *model, *case.inputs, *([self.checkout.parent] if self.checkout else [])]
