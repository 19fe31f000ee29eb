"""A commit's config and suite, read through the API, so that a job with a write token checks nothing out."""

import posixpath
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from bench_suite.errors import SuiteError, suggest
from bench_suite.suites import Row, bundled_suites, load_suite
from bench_suite.toml_files import parse_toml
from bot.core.config import CONFIG_PATH, Config
from bot.github.api.client import Client


def config_at(github: Client, revision: str) -> Config | None:
    data = github.file(revision, str(CONFIG_PATH))
    return None if data is None else parse_toml(data, Config, f"{CONFIG_PATH} of {revision}")


def rows_at(github: Client, commit: str, suite: str, configured: str) -> list[Row]:
    """For their names and tolerances; the files that they name are not fetched."""
    if suite in bundled_suites():
        return load_suite(suite, Path())
    path = posixpath.normpath(suite)
    data = None if path.startswith(("/", "..")) else github.file(commit, path)
    if data is None:
        valid = dict.fromkeys([configured, *bundled_suites()])
        raise SuiteError(f"suite {suite!r} is neither bundled nor a file of {commit[:7]}; {suggest(suite, valid)}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite.toml").write_bytes(data)
        try:
            return load_suite("suite.toml", Path(folder))
        except SuiteError as error:
            raise SuiteError(str(error).replace(f"{folder}/suite.toml", suite)) from error


def is_ignored(paths: Sequence[str], config: Config) -> bool:
    """`*` crosses folders. The exam's own files always count, as an edit to them may add rows."""
    patterns = [f"{pattern}*" if pattern.endswith("/") else pattern for pattern in config.ignore_paths]
    return all(
        path not in (str(CONFIG_PATH), posixpath.normpath(config.suite))
        and any(fnmatchcase(path, pattern) or fnmatchcase(f"/{path}", pattern) for pattern in patterns)
        for path in paths
    )
