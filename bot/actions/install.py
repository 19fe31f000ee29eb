"""`perfbot init`: the config and the workflows, written into a repository."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import jinja2

from bot.builds.revisions import default_branch
from bot.core.config import CONFIG_PATH
from bot.core.errors import InputError
from bot.system.files import write_whole
from bot.system.git import Git
from bot.system.origin import own_source, without_credentials

WORKFLOWS = ("perfbot.yml", "perfbot-report.yml", "perfbot-command.yml", "perfbot-cache.yml", "perfbot-nightly.yml")
_WRITTEN_BY = "# Written by `perfbot init`"
_SOURCE = re.compile(r"(?:git\+)?((?:https?|ssh|file)://[\w.~:/@%+-]+)@([0-9a-f]{40,64})", re.A)
_NAME_A_SOURCE = "name one with --source https://HOST/OWNER/perfbot@COMMIT, with the commit in full"


def install(directory: Path, source: str | None, *, backend: str, build: str) -> Iterator[str]:
    """Yields a line for the user about each file. The workflows are replaced; a config is kept."""
    git = Git.containing(directory)
    # perfbot's own repository runs the bot of each pull request's base.
    is_perfbot = not source and (git.root / "templates/github/perfbot.yml.j2").is_file()
    pin = None if is_perfbot else _pin(source or own_source())
    branch = default_branch(git) or git.run("branch", "--show-current") or "main"
    files = {Path(".github/workflows", name): render(name, pin, branch) for name in WORKFLOWS}
    for path in files:
        if (git.root / path).exists() and _WRITTEN_BY.encode() not in (git.root / path).read_bytes():
            raise InputError(f"{path} was not written by `perfbot init`; rename it, so that nothing is lost")
    if (git.root / CONFIG_PATH).exists():
        yield f"kept {CONFIG_PATH}"
    else:
        files = {CONFIG_PATH: render(CONFIG_PATH.name, pin, "", backend=backend, build=build)} | files
    for path, text in files.items():
        (git.root / path).parent.mkdir(parents=True, exist_ok=True)
        write_whole(git.root / path, text.encode())
        yield f"wrote {path}"
    yield f"The workflows take {branch} for the default branch"
    if pin:
        yield f"The workflows install {pin}"
    if pin and pin.startswith("git+file:"):
        yield f"GitHub's runners can't reach that address. Push perfbot to one that they can, and {_NAME_A_SOURCE}."


def render(name: str, pin: str | None, branch: str, **strings: str) -> str:
    # Actions has a use for {{ }}.
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("templates", "github"),
        variable_start_string="<<",
        variable_end_string=">>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    branch = re.sub(r"[+!]", r"\\\g<0>", branch)  # the filter is a pattern
    quoted = {key: json.dumps(text, ensure_ascii=False) for key, text in strings.items()}
    return environment.get_template(f"{name}.j2").render(quoted, pin=pin, default_branch=branch, written_by=_WRITTEN_BY)


def _pin(source: str | None) -> str:
    """By URL and commit, as the bare name may belong to anyone on a package index."""
    if not source:
        raise InputError(f"perfbot was not built from a git clone, so the workflows have no source; {_NAME_A_SOURCE}")
    source = re.sub(r"^[\w.-]+@([\w.-]+):(?!//)", r"https://\1/", source.strip())  # runners have no SSH key
    if not (match := _SOURCE.fullmatch(without_credentials(source).replace("ssh://", "https://", 1))):
        raise InputError(f"the source must be a git URL and a commit: {_NAME_A_SOURCE}")
    return f"git+{match[1]}@{match[2]}"
