"""A job's work on the machine that measures. Fetching needs a token; measuring runs PR code, and must have none."""

import base64
import tempfile
from pathlib import Path

from bot.builds.git import Git
from bot.github.jobs import Job
from bot.github.retries import retrying
from bot.request import Request


def fetch(job: Job, url: str, token: str, repository: Path) -> None:
    """The token is in a private file while git runs, so neither the repository nor a process list shows it."""
    repository.mkdir(parents=True, exist_ok=True)
    git = Git(repository)
    git.run("init", "--quiet", "--template=")
    git.run("config", "remote.origin.url", url)  # relative submodule URLs start from it
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    with tempfile.NamedTemporaryFile("w", buffering=1) as settings:
        settings.write(f'[http "{url}"]\nextraHeader = Authorization: Basic {credentials}\n')
        command = ("-c", f"include.path={settings.name}", "fetch", "--quiet", "--depth=1", "origin", job.base, job.head)
        retrying("send the commits", lambda: git.run(*command))


def request_for(job: Job, shard: int, repository: Path) -> Request:
    return Request(
        repository=repository,
        base=job.base,
        head=job.head,
        suite=job.suite,
        models=job.models,
        resolution=job.resolution,
        shard=shard,
        shards=job.shards,
        base_options=job.base_options,
        head_options=job.head_options,
        own_rows=True,
        head_alone=job.alone,
    )
