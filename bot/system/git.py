"""Reading git repositories."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bot.core.errors import DISK_FULL, InputError, is_disk_full
from bot.system.environment import scrub

BOT_NAME, BOT_EMAIL = "perfbot", "perfbot@example.invalid"  # on the commits that it makes
# A git hook sets these, and they would point every command at the user's repository.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")
_SETTINGS = {
    "GIT_OPTIONAL_LOCKS": "0",  # or `git status` rewrites the index
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_LAZY_FETCH": "0",  # or a partial clone can't hand over a revision that it has never checked out
    "GIT_LFS_SKIP_SMUDGE": "1",
}


class GitError(InputError):
    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@dataclass(frozen=True)
class Git:
    root: Path

    @classmethod
    def containing(cls, directory: Path) -> "Git":
        try:
            return cls(Path(cls(directory).run("rev-parse", "--show-toplevel")))
        except GitError as error:
            raise InputError(f"{directory} is not in a usable git repository ({error})") from error

    def run(self, *arguments: str | Path, given: str = "") -> str:
        environment = {name: value for name, value in os.environ.items() if name not in _LOCATING} | _SETTINGS
        result = subprocess.run(
            ["git", "-c", "core.hooksPath=/dev/null", "-c", "maintenance.auto=false", *arguments],
            cwd=self.root,
            env=environment,
            input=os.fsencode(given),
            capture_output=True,
        )
        if result.returncode:
            cause = f" ({DISK_FULL})" if is_disk_full(self.root) else ""
            raise GitError("git: " + scrub(" ".join(os.fsdecode(result.stderr).split())) + cause, result.returncode)
        return os.fsdecode(result.stdout).removesuffix("\n")

    def ask(self, *arguments: str | Path) -> str | None:
        """For a question that may have no answer."""
        try:
            return self.run(*arguments)
        except GitError:
            return None

    def records(self, *arguments: str) -> list[str]:
        """The output of a command that was given -z."""
        return self.run(*arguments).split("\0")[:-1]

    def commit(self, revision: str) -> str | None:
        return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    @property
    def origin(self) -> str:
        """The remote's URL or absolute path; with none, this repository's own."""
        url = self.ask("remote", "get-url", "origin") or "."
        return url if ":" in url else str((self.root / url).resolve())

    @property
    def is_shallow(self) -> bool:
        return self.run("rev-parse", "--is-shallow-repository") == "true"
