"""Download a remote model once."""

import posixpath
import re
from pathlib import Path

from bench_suite.cache import cached_entry, content_key, file_sha256
from bench_suite.errors import SuiteError

HUB_SOURCE = re.compile(r"hf://(?P<repo>[\w.-]+/[\w.-]+)(@(?P<revision>[\w.-]+))?/(?P<file>.+)")
TIMEOUT_SECONDS = 30


def download_url(url: str, sha256: str) -> Path:
    return cached_entry("downloads", sha256, lambda folder: _fetch_url(url, sha256, folder)) / "model.onnx"


def download_from_hub(source: str) -> Path:
    """Fetch `hf://OWNER/REPO[@REVISION]/FILE` and its external data. A branch is read once, so later runs match."""
    match = HUB_SOURCE.fullmatch(source)
    if not match or _escapes(match["file"]):
        raise SuiteError(f"{source!r} is not of the form hf://OWNER/REPO[@REVISION]/FILE")
    repo, revision, file = match.group("repo", "revision", "file")

    def fetch(folder: Path) -> None:
        from bench_suite.onnx_files import external_locations

        _fetch_hub_file(repo, revision, file, folder)
        for location in external_locations(folder / file):
            if _escapes(location):
                raise SuiteError(f"{source} has external data outside its folder: {location!r}")
            _fetch_hub_file(
                repo, revision, posixpath.normpath(posixpath.join(posixpath.dirname(file), location)), folder
            )

    return cached_entry("downloads", content_key(source), fetch) / file


def _escapes(location: str) -> bool:
    return location.startswith("/") or ".." in location.split("/")


def _fetch_url(url: str, sha256: str, folder: Path) -> None:
    import pooch
    import requests

    pooch.get_logger().setLevel("WARNING")
    # A URL's user and query can hold secrets, and the libraries' own messages quote them.
    label = re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)
    try:
        pooch.retrieve(url, None, "model.onnx", folder, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS))
    except requests.RequestException as error:
        reason = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        raise SuiteError(f"can't download {label}: {reason}") from None
    except ValueError:
        raise SuiteError(f"{label} is not a valid URL") from None
    # Checked here because pooch raises the same ValueError for a bad URL and a wrong hash.
    if (found := file_sha256(folder / "model.onnx")) != sha256:
        raise SuiteError(f"{label} has sha256 {found}, but the suite expects {sha256}")


def _fetch_hub_file(repo: str, revision: str | None, file: str, folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    try:
        # The hub's own cache is made of symbolic links, which ONNX refuses as external data.
        hf_hub_download(repo, file, revision=revision, local_dir=folder)
    except Exception as error:  # The hub's errors and those of its transports share no base class.
        raise SuiteError(f"can't download {file} from {repo} on Hugging Face: {error}") from error
