"""A job's work on the machine that measures. Fetching needs a token; measuring runs PR code, and must have none."""

import base64
import contextlib
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from bot.compare.request import Request
from bot.github.api.retries import retrying
from bot.github.jobs import Job
from bot.system.git import Git

STALL_SECONDS = 300  # left to itself, git waits for ever on a connection that has gone quiet
_TAGS = "+refs/tags/*:refs/tags/*"


def fetch(revisions: Sequence[str], url: str, token: str, repository: Path) -> None:
    """With their history and the tags: a merge needs the one, and a build may ask git for its version."""
    repository.mkdir(parents=True, exist_ok=True)
    git = Git(repository)
    git.run("init", "--quiet", "--template=")
    git.run("config", "remote.origin.url", url)  # relative submodule URLs start from it
    with git_credentials(url, token) as options:
        command = (*options, "fetch", "--quiet", "--prune", "origin", _TAGS, *revisions)
        retrying("send the commits", lambda: git.run(*command))


def fetch_lfs(git: Git, credentials: Sequence[str], commits: Collection[str]) -> None:
    """Now, as there is no token later. What can't be had stays a pointer, which the comparison names."""
    git.ask(*credentials, "lfs", "fetch", "origin", *commits)


@contextlib.contextmanager
def git_credentials(url: str, token: str) -> Iterator[tuple[str, ...]]:
    """Options for git. The token is in a private file, so neither the repository nor a process list shows it."""
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    with tempfile.NamedTemporaryFile("w", buffering=1) as settings:
        # The empty value drops a header that a checkout has left in the repository.
        settings.write(f'[http "{url}"]\nextraHeader =\nextraHeader = Authorization: Basic {credentials}\n')
        settings.write(f"lowSpeedLimit = 1\nlowSpeedTime = {STALL_SECONDS}\n")
        yield "-c", f"include.path={settings.name}"


def request_for(job: Job, shard: int, repository: Path) -> Request:
    return Request(
        repository=repository,
        base=job.base,
        head=job.head,
        merged=job.merged,
        exam=job.base if job.is_stacked and not job.alone else None,  # the layer below may not set it
        suite=job.suite,
        models=job.models,
        resolution=job.resolution,
        shard=shard,
        shards=job.shards,
        base_options=job.base_options,
        head_options=job.head_options,
        added_rows=True,
        head_alone=job.alone,
    )
