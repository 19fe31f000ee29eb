"""What every piece of the service's work has at hand: the settings, GitHub, the database, and this host's clones."""

import contextlib
import shutil
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.github.api.app import App
from bot.github.api.retries import GitHubError, retrying
from bot.github.commits import fetch, fetch_lfs, git_credentials
from bot.service.db.database import Host
from bot.service.db.queues import Priority, Queues, Work
from bot.service.db.runs import Store
from bot.service.settings import Settings
from bot.system.git import Git

DEFAULT_BRANCH = "refs/default-branch"
_REFS = (f"+HEAD:{DEFAULT_BRANCH}", "+refs/heads/*:refs/remotes/origin/*")
_FETCHES = 3
_fetching = defaultdict[str, threading.RLock](threading.RLock)


@dataclass(frozen=True)
class Context:
    settings: Settings
    host: Host
    app: App
    store: Store
    queues: Queues

    def living_hosts(self) -> list[Host]:
        return self.store.living_hosts(self.settings.worker_timeout)

    def add_part(self, work: Work, part: str, run: int, shard: int | None, priority: Priority, *arguments: str) -> None:
        self.store.add_part(part, run, shard)
        self.queues.add_part(work, part, priority, *arguments)

    def update_part(self, part: str, **values: object) -> None:
        self.store.update_part(part, self.host.name, **values)

    def clone(self, repository: str) -> Git:
        """It is kept, so that the repository's history is fetched only once."""
        return Git(self.settings.data / "clones" / repository)

    def updated_clone(self, repository: str, *commits: str) -> Git:
        git = self.clone(repository)
        with _fetching[repository]:
            for lock in git.root.glob(".git/**/*.lock"):  # of a git that was killed
                lock.unlink()
            self._fetch(repository, [*_REFS, *commits], git.root)
            git.ask("-c", "gc.autoDetach=false", "gc", "--auto", "--quiet")
        return git

    def copy_clone(self, repository: str, commits: Sequence[str], destination: Path) -> None:
        """For one task, whose sandbox must not reach the clone itself."""
        with _fetching[repository]:
            shutil.copytree(self.updated_clone(repository, *commits).root, destination)
        with git_credentials(*self._access(repository)) as credentials:
            fetch_lfs(Git(destination), credentials, commits)  # not into the clone, which would keep every version

    def _fetch(self, repository: str, revisions: Sequence[str], clone: Path) -> None:
        for _ in range(_FETCHES - 1):
            with contextlib.suppress(GitHubError):
                return fetch(revisions, *self._access(repository), clone)
            self.app.client(repository).commit("HEAD")  # git gives up on an outage, and this waits for its end
        return fetch(revisions, *self._access(repository), clone)

    def _access(self, repository: str) -> tuple[str, str]:
        """Its address, and a token to read it."""
        token = retrying("give a token", lambda: self.app.token(repository, read_only=True))
        return f"{self.settings.server_url}/{repository}", token
