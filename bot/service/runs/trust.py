"""Whose code may run on our machines without a maintainer's word, and whose caches it may write."""

from dataclasses import dataclass

from bot.core.errors import InputError
from bot.core.plan import Role
from bot.github.api.app_client import AppClient
from bot.github.api.client import Pull
from bot.github.api.events import Commented
from bot.github.command_parser import Benchmark
from bot.github.jobs import Job
from bot.service.context import Context
from bot.service.deliveries import Delivery
from bot.system.sandbox import TRUSTED

_CLOCKS_APART = 60  # seconds between GitHub's and ours, at most


def owner_of_head(job: Job) -> str:
    return f"pull-{job.ticket.pull}"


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

    def owners_and_cache(self, job: Job) -> tuple[dict[Role, str], str | None]:
        """Whose code each side is, and whose cache the run uses: None for the repository's.

        The models of `job.base` are loaded outside its sandbox, and `base=` may name anyone's commit. Until a layer has
        joined its stack, its target is the branch of the pull request below.
        """
        head, target = owner_of_head(job), self.pull.target_branch
        is_named = job.ticket.aside and not job.merged
        is_foreign = (is_named and not self.github.is_ancestor(job.base, f"refs/heads/{target}")) or (
            target != self.pull.default_branch and self.github.is_proposed(target)
        )
        base = TRUSTED if job.merged and not job.is_stacked and not is_foreign else f"{head}-base"
        return {"base": base, "head": head}, base if is_foreign else None
