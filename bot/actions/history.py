"""Which history a command means, and whether there is a GitHub to tell."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import typer

from bot.actions import runner
from bot.compare.progress import Tell
from bot.core.errors import InputError
from bot.github.api.client import Client
from bot.github.commits import git_credentials
from bot.nightly.storage import Folder, on_branch, only_writer
from bot.report.page import one_line
from bot.system.git import Git

_DEFAULT_BRANCH = "perfbot-history"


@contextlib.contextmanager
def open_history(folder: Path | None, branch: str | None, tell: Tell, *, to_write: bool = False) -> Iterator[Folder]:
    if folder and branch:
        raise InputError("name a history with --history or with --branch, not both")
    if not folder and not branch and "GITHUB_RUN_ID" not in os.environ:
        raise InputError("name a history: a folder with --history, or a branch of origin with --branch")
    with contextlib.ExitStack() as stack:
        credentials: tuple[str, ...] = ()
        if _has_token():
            server, token = runner.setting("GITHUB_SERVER_URL"), runner.setting("GITHUB_TOKEN")
            credentials = stack.enter_context(git_credentials(f"{server}/", token))
        if folder:
            _check_folder(folder, may_be_new=to_write)
            if to_write:
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(only_writer(folder / ".lock", tell))
            yield Folder(folder, tell, credentials)
            return
        git = Git.containing(Path.cwd())
        if to_write:
            stack.enter_context(only_writer(git.root / git.run("rev-parse", "--git-common-dir") / "perfbot.lock", tell))
        yield stack.enter_context(on_branch(git, branch or _DEFAULT_BRANCH, credentials, tell))


def _check_folder(folder: Path, *, may_be_new: bool) -> None:
    if not folder.is_dir() and (folder.exists() or not may_be_new):
        raise InputError(f"the history {folder} is not a folder")
    if folder.name == "runs" and any(folder.glob("*.json")):
        raise InputError(f"{folder} is inside a history: name {folder.parent}")


def github_if_any() -> Client | None:
    return runner.connect() if _has_token() else None


def warn(damage: str) -> None:
    typer.echo(f"warning: {one_line(damage)}; it is left out", err=True)


def _has_token() -> bool:
    return bool(os.environ.get("GITHUB_TOKEN") and os.environ.get("GITHUB_REPOSITORY"))
