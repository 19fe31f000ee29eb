"""A run's samples. They come from a job that ran PR code, so they are read in memory, within a limit, and as data."""

import io
import zipfile
from dataclasses import dataclass, field
from itertools import islice

import requests
from github import GithubException
from github.Artifact import Artifact

from bot.core.documents import MAX_BYTES, TOO_LARGE, parse_samples
from bot.core.errors import InputError
from bot.core.samples import Samples
from bot.github.api import client
from bot.github.api.client import Client
from bot.github.api.retries import retrying

SAMPLES_FILE = "samples.json"
ERROR_FILE = "error.txt"
_PREFIX = "perfbot-samples-"
_MOST_ARTIFACTS = 300
_TOO_LARGE = f"the samples are {TOO_LARGE}"


@dataclass
class Uploads:
    shards: list[Samples] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # from shards that broke off


def download(github: Client, run_id: int) -> Uploads:
    listed: list[Artifact] = retrying(
        "list artifacts",
        lambda: list(islice(github.repository.get_workflow_run(run_id).get_artifacts(), _MOST_ARTIFACTS)),
    )
    # A shard that is run again replaces its earlier attempt.
    newest = {each.name: each for each in sorted(listed, key=lambda each: each.id) if each.name.startswith(_PREFIX)}
    if sum(artifact.size_in_bytes for artifact in newest.values()) > MAX_BYTES:
        raise InputError(_TOO_LARGE)
    uploads, room = Uploads(), MAX_BYTES
    for name, artifact in sorted(newest.items()):
        file, data = _unpack(name, _fetch(github, artifact.archive_download_url), room)
        room -= len(data)
        if file == SAMPLES_FILE:
            uploads.shards.append(parse_samples(data, name))
        else:
            uploads.errors.append(data.decode(errors="replace"))
    # An earlier attempt may have had more shards. Every attempt has the first.
    uploads.shards = [each for each in uploads.shards if each.shard <= uploads.shards[0].plan.shards]
    return uploads


def _fetch(github: Client, url: str) -> bytes:
    def fetch() -> bytes:
        requester = github.repository.requester
        headers, _ = requester.requestJsonAndCheck("GET", url)
        # The address is signed, and is another host's, so it gets no token.
        with requests.get(headers["location"], stream=True, timeout=client.TIMEOUT) as response:
            if not response.ok:
                raise GithubException(response.status_code, None, {k.lower(): v for k, v in response.headers.items()})
            data = bytearray()
            for chunk in response.iter_content(2**20):
                data += chunk
                if len(data) > MAX_BYTES:
                    raise InputError(_TOO_LARGE)
            return bytes(data)

    return retrying("send an artifact", fetch)


def _unpack(name: str, packed: bytes, room: int) -> tuple[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            member = archive.getinfo(SAMPLES_FILE if SAMPLES_FILE in archive.namelist() else ERROR_FILE)
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("zipfile inflates the other methods without a bound")
            with archive.open(member) as file:
                data = file.read(room + 1)
    except Exception as error:  # zipfile's errors share no base class
        raise InputError(f"the artifact {name} holds no readable samples") from error
    if len(data) > room:
        raise InputError(_TOO_LARGE)
    return member.filename, data
