"""Which history a command means, and whether there is a GitHub to tell."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from bot.builds.git import Git
from bot.errors import InputError
from bot.history.store import DEFAULT_BRANCH, Folder, on_branch
from bot.report.page import one_line

if TYPE_CHECKING:
    from bot.github.client import Client


@contextlib.contextmanager
def open_history(folder: Path | None, branch: str | None, *, create: bool = False) -> Iterator[Folder]:
    if folder and branch:
        raise InputError("name a history with --history or with --branch, not both")
    if folder:
        if create and not folder.is_file():
            folder.mkdir(parents=True, exist_ok=True)
        if not folder.is_dir():
            raise InputError(f"the history {folder} is not a folder")
        yield Folder(folder)
        return
    if not branch and "GITHUB_RUN_ID" not in os.environ:
        raise InputError("name a history: a folder with --history, or a branch of origin with --branch")
    with contextlib.ExitStack() as stack:
        credentials: tuple[str, ...] = ()
        if _has_token():
            from bot.github.actions import context
            from bot.github.running import git_credentials

            server, token = context.setting("GITHUB_SERVER_URL"), context.setting("GITHUB_TOKEN")
            credentials = stack.enter_context(git_credentials(f"{server}/", token))
        yield stack.enter_context(on_branch(Git.containing(Path.cwd()), branch or DEFAULT_BRANCH, credentials))


def github_if_any() -> "Client | None":
    if not _has_token():
        return None
    from bot.github.actions import context

    return context.connect()


def warn(damage: str) -> None:
    typer.echo(f"warning: {one_line(damage)}; it is left out", err=True)


def _has_token() -> bool:
    return bool(os.environ.get("GITHUB_TOKEN") and os.environ.get("GITHUB_REPOSITORY"))
