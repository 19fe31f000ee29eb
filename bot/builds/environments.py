"""A checkout built into its own virtual environment, once for each source, set of dependencies, command and Python."""

import importlib.metadata
import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel
from uv import find_uv_bin

from bench_suite.cache import cached_entry, content_key
from bot.builds.checkout import Checkout
from bot.plan import MAX_NAME
from bot.processes.environment import allowed_environment
from bot.processes.group import ProcessGroup

# The worker needs numpy and onnx. Without pip, a build's `pip install` would reach the next environment on PATH.
_TOOLS = ("numpy", "onnx", "pip")
_MANIFEST = "build.json"
_FILE_OPTION = re.compile(r"(?<!\S)(-r|-c|--requirements?|--constraints?)[ =]+([\w./-]+\.(?:txt|in))(?![\w./-])")


@dataclass(frozen=True)
class Build:
    python: Path
    checkout: Path | None
    environment: Mapping[str, str]
    dependencies: Mapping[str, str]


class _Manifest(BaseModel):
    """The cache entry only points at the build, which can't be moved, and is written once the build is whole."""

    home: Path
    dependencies: dict[str, str]


def own_build(package: str, pass_env: Sequence[str]) -> Build:
    """The bot's own environment, in which a peer runs."""
    return Build(
        Path(sys.executable), None, allowed_environment(pass_env), {package: importlib.metadata.version(package)}
    )


def build(checkout: Checkout, command: str, timeout: float, pass_env: Sequence[str]) -> Build:
    """Raises SideFailed, with the end of the log, if any step fails."""
    steps = _Steps(checkout, timeout, pass_env)
    pins = steps.resolve(command)
    python = [os.path.realpath(sys.executable), sys.version]
    settings = {name: steps.environment.get(name) for name in ("CC", "CXX", *pass_env)}
    key = content_key(checkout.digest, pins, command, python, settings)

    def fill(entry: Path) -> None:
        steps.install(command, pins)
        manifest = _Manifest(home=checkout.home.path, dependencies=_installed(checkout.home.path))
        (entry / _MANIFEST).write_text(manifest.model_dump_json())
        checkout.home.keep()

    manifest = _Manifest.model_validate_json((cached_entry("builds", key, fill) / _MANIFEST).read_bytes())
    home = manifest.home
    return Build(home / "env/bin/python", home / "source", _activated(home, pass_env), manifest.dependencies)


class _Steps:
    def __init__(self, checkout: Checkout, timeout: float, pass_env: Sequence[str]) -> None:
        self.home, self.source = checkout.home.path, checkout.source
        self.environment = _activated(self.home, pass_env)
        self.timeout, self.spent = timeout, 0.0

    def resolve(self, command: str) -> list[str]:
        """What would be installed today, so that last week's base never meets a head with newer libraries."""
        tools, pins = self.home / "tools.txt", self.home / "pins.txt"
        tools.write_text("\n".join(_TOOLS))
        quiet = ("--quiet", "--no-header", "--no-annotate")
        files = _declared_dependencies(self.source, command)
        self._run(
            "resolving dependencies",
            find_uv_bin(),
            "pip",
            "compile",
            *quiet,
            "--python",
            sys.executable,
            "-o",
            pins,
            tools,
            *files,
        )
        return pins.read_text().replace(str(self.home), "").splitlines()

    def install(self, command: str, pins: Sequence[str]) -> None:
        uv, env = find_uv_bin(), self.home / "env"
        self._run("creating the environment", uv, "venv", "--quiet", "--no-project", "--python", sys.executable, env)
        (env / "bin/uv").symlink_to(uv)
        tools = [next((pin for pin in pins if pin.startswith(f"{tool}==")), tool) for tool in _TOOLS]
        self._run("installing numpy and onnx", uv, "pip", "install", "--quiet", *tools)
        self._run("the build command", "/bin/sh", "-ec", command)

    def _run(self, what: str, *command: str | Path) -> None:
        start = time.monotonic()
        with ProcessGroup(command, cwd=self.source, environment=self.environment) as group:
            code = group.exit_code(timeout=max(0, self.timeout - self.spent))
            if code is None:
                raise group.fail("build", f"{what} passed the build time-out of {self.timeout:g} s")
            if code:
                raise group.fail("build", f"{what} exited with status {code}")
        self.spent += time.monotonic() - start


def _activated(home: Path, pass_env: Sequence[str]) -> dict[str, str]:
    environment = allowed_environment(pass_env)
    path = f"{home / 'env/bin'}{os.pathsep}{environment.get('PATH', os.defpath)}"
    return environment | {"VIRTUAL_ENV": str(home / "env"), "PATH": path}


def _declared_dependencies(source: Path, command: str) -> list[str]:
    """Arguments for `uv pip compile`: the project's own list, and the files that the build command names."""
    pyproject = source / "pyproject.toml"
    arguments = []
    if pyproject.is_file() and re.search(rb"^\s*\[project\]", pyproject.read_bytes(), re.M):
        arguments.append("pyproject.toml")
    elif (source / "setup.py").is_file():
        arguments.append("setup.py")
    if not re.search(r"\b(pip3? install|uv sync)\b", command):
        arguments.clear()  # the project is built in place, so its list is not what gets installed
    for option, name in _FILE_OPTION.findall(command):
        if (source / name).is_file():
            arguments += ["--constraint", f"./{name}"] if option.lstrip("-").startswith("c") else [f"./{name}"]
    return arguments


def _installed(home: Path) -> dict[str, str]:
    """Read from the metadata files, so that none of the build's code runs. The project itself is left out."""
    sites = [str(path) for path in home.glob("env/lib/python*/site-packages")]
    return {
        package.name.lower().replace("_", "-")[:MAX_NAME]: package.version[:MAX_NAME]
        for package in importlib.metadata.distributions(path=sites)
        if package.name and package.version and home.name not in (package.read_text("direct_url.json") or "")
    }
