"""What every piece of the service's work has at hand."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.github import fetch as running
from bot.github.api.app import App
from bot.github.api.retries import GitHubError, retrying
from bot.service.db.queues import Priority, Queues, Work
from bot.service.db.runs import Machine, Store
from bot.service.settings import Settings
from bot.system.git import Git

_FETCHES = 3


@dataclass(frozen=True)
class Context:
    settings: Settings
    machine: Machine
    app: App
    store: Store
    queues: Queues

    def living_machines(self) -> list[Machine]:
        return self.store.living_machines(self.settings.worker_timeout)

    def add_part(self, work: Work, run: int, name: str, priority: Priority, *arguments: str) -> str:
        part = part_prefix(run) + name
        self.store.add_part(part, run)
        self.queues.add_part(work, part, priority, *arguments)
        return part

    def fetch(self, repository: str, revisions: Sequence[str], clone: Path) -> None:
        def attempt() -> None:
            running.fetch(revisions, *self._access(repository), clone)

        for _ in range(_FETCHES - 1):
            with contextlib.suppress(GitHubError):
                return attempt()
            self.app.client(repository).commit("HEAD")  # git gives up on an outage, and this waits for its end
        return attempt()

    def fetch_lfs(self, repository: str, commits: Sequence[str], clone: Path) -> None:
        with running.git_credentials(*self._access(repository)) as credentials:
            running.fetch_lfs(Git(clone), credentials, commits)

    def _access(self, repository: str) -> tuple[str, str]:
        """Its address, and a token to read it."""
        token = retrying("give a token", lambda: self.app.token(repository, read_only=True))
        return f"{self.settings.server_url}/{repository}", token


def part_prefix(run: int) -> str:
    return f"run.{run}."
