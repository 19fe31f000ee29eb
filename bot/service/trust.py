"""Whose code may run on our machines without a maintainer's word, and whose caches it may write."""

from dataclasses import dataclass

from bot.errors import InputError
from bot.github.app_client import AppClient
from bot.github.client import Pull
from bot.github.commands import Benchmark
from bot.github.events import Commented
from bot.github.jobs import Job
from bot.plan import Role
from bot.processes.sandbox import TRUSTED
from bot.service.context import Context
from bot.service.deliveries import Delivery

_CLOCKS_APART = 60  # seconds between GitHub's and ours, at most


def owners_of(job: Job) -> dict[Role, str]:
    """A base is trusted only if GitHub has shown it to be on the base branch, as it has when the head is a merge."""
    own = f"pull-{job.ticket.pull}"
    return {"base": TRUSTED if job.head != job.ticket.sha else f"{own}-base", "head": own}


@dataclass(frozen=True)
class Trust:
    context: Context
    github: AppClient
    pull: Pull

    def may_run_unasked(self) -> bool:
        author = self.pull.author
        return not self.pull.is_fork or author.lower() in self.context.settings.trusted or self.github.may_write(author)

    def is_intruding(self, sha: str) -> bool:
        """A check belongs to a commit, and anyone can open a pull request with the head of another."""
        return not self.may_run_unasked() and self.github.checked_pull(sha) not in (None, self.pull.number)

    def check_command(self, delivery: Delivery, event: Commented, command: Benchmark, sha: str) -> None:
        """A command allows the code that its author could have read, and not what was pushed afterwards."""
        asked = min(delivery.received, event.created.timestamp() + _CLOCKS_APART)
        was_seen = self.context.store.had_seen(delivery.repository, event.pull, sha, asked)
        if not (command.sha or was_seen or self.may_run_unasked()):
            raise InputError(f"the head may be newer than your comment; if you have read it, add {sha}")

    def cache_of(self, job: Job) -> str | None:
        """None for the repository's. `base=` may name anyone's commit, whose models are loaded outside its sandbox."""
        owner, branch = owners_of(job)["base"], f"refs/heads/{self.pull.base_branch}"
        is_foreign = job.ticket.aside and owner != TRUSTED and not self.github.is_ancestor(job.base, branch)
        return owner if is_foreign else None
