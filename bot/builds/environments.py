"""A checkout built into its own virtual environment, once for each source, set of dependencies, command and Python."""

import contextlib
import importlib.metadata
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from pydantic import BaseModel
from uv import find_uv_bin

from bench_suite.cache import cached_entry, content_key, mark_used, remove
from bench_suite.checksums import CHECKSUMS_FILE, extend_checksums, is_intact, write_checksums
from bot.builds.checkout import Checkout
from bot.builds.dependencies import (
    LIST_VERSIONS,
    ccache_settings,
    declared_dependencies,
    exported_variables,
    has_native_sources,
    installed_packages,
    read_versions,
)
from bot.system.environment import allowed_environment
from bot.system.machine import cpu_features
from bot.system.processes import ProcessGroup
from bot.system.sandbox import Command, Sandbox

# The worker needs numpy and onnx. Without pip, a build's `pip install` would reach the next environment on PATH.
_TOOLS = ("numpy", "onnx", "pip")
_IMPORT = "import sys, numpy, onnx; sys.path.append('.'); __import__(sys.argv[1])"
_MANIFEST = "build.json"


@dataclass(frozen=True)
class Build:
    python: Path
    checkout: Path | None
    environment: Mapping[str, str]
    dependencies: Mapping[str, str]
    sandbox: Sandbox | None = None
    period: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Recipe:
    command: str
    setup: str
    timeout: float
    pass_env: Sequence[str]
    sandbox: Sandbox | None = None
    backend: str = ""


def own_build(package: str, environment: Mapping[str, str], sandbox: Sandbox | None = None) -> Build:
    """The bot's own environment, in which a peer runs."""
    return Build(Path(sys.executable), None, environment, {package: importlib.metadata.version(package)}, sandbox)


def build(checkout: Checkout, recipe: Recipe) -> Build:
    """Raises SideFailed, with the end of the log, if any step fails."""
    steps = _Steps(checkout, recipe)
    steps.create_environment()
    exported = steps.set_up(recipe.setup) if recipe.setup else {}
    pins, tools = steps.resolve(recipe.command), steps.tool_versions()
    settings = {
        name: value.replace(str(steps.home), "")
        for name, value in steps.environment.items()
        if name in exported or any(fnmatchcase(name, pattern) for pattern in ("CC", "CXX", *recipe.pass_env))
    }
    machine = [os.path.realpath(sys.executable), sys.version, cpu_features(), tools]  # the CPU, for -march=native
    packages = installed_packages(steps.home)  # by the set-up step
    key = content_key(checkout.digest, pins, packages, recipe.command, recipe.setup, machine, settings)
    if recipe.sandbox:  # equal sources are not enough: the owner's tool cache went into the build too
        key = content_key(key, recipe.sandbox.owner)

    def make() -> Manifest:
        steps.install(recipe.command, pins)
        if recipe.sandbox:
            steps.write_bytecode(recipe.backend)
        return Manifest(home=steps.home, dependencies=installed_packages(steps.home) | tools)

    manifest = stored_build(key, checkout, make)
    home = manifest.home
    environment = {name: value.replace(str(steps.home), str(home)) for name, value in steps.environment.items()}
    python = home / "env/bin/python"
    return Build(python, home / "source", environment, manifest.dependencies, recipe.sandbox, manifest.period)


class _Steps:
    def __init__(self, checkout: Checkout, recipe: Recipe) -> None:
        self.home, self.source = checkout.home.path, checkout.source
        self.environment = _activated(self.home, recipe.pass_env)
        self.timeout, self.spent = recipe.timeout, 0.0
        self.sandbox, self.writable = recipe.sandbox, [self.home]
        if self.sandbox:
            self.writable.append(cache := self.sandbox.tool_cache())
            self.environment |= dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(cache))
            self.environment |= {"CCACHE_DIR": str(cache / "ccache"), "UV_LINK_MODE": "copy"}

    def create_environment(self) -> None:
        uv, env = find_uv_bin(), self.home / "env"
        self._run("creating the environment", uv, "venv", "--quiet", "--no-project", "--python", sys.executable, env)
        (env / "bin/uv").symlink_to(uv)

    def set_up(self, command: str) -> dict[str, str]:
        """It runs even if the build is cached, which may need its libraries. What it exports stays set."""
        dump = self.home / "exported"
        self._run("the setup command", "/bin/sh", "-ec", f"trap '/usr/bin/env -0 > \"$0\"' EXIT\n{command}", dump)
        if not dump.is_file():  # it replaced the shell, or the trap
            return {}
        exported = exported_variables(dump, self.environment)
        dump.unlink()  # it may hold index credentials, and the folder may be kept
        self.environment |= exported
        return exported

    def tool_versions(self) -> dict[str, str]:
        """A cached base from an older toolchain would have its differences blamed on the head."""
        if not has_native_sources(self.source):
            return {}
        listing = self.home / "toolchain.txt"
        self._run("asking for the toolchain's versions", "/bin/sh", "-c", LIST_VERSIONS, listing)
        return read_versions(listing)

    def resolve(self, command: str) -> list[str]:
        """What would be installed today, so that last week's base never meets a head with newer libraries."""
        tools, pins = self.home / "tools.txt", self.home / "pins.txt"
        tools.write_text("\n".join(_TOOLS))
        resolve = ("pip", "compile", "--quiet", "--no-header", "--no-annotate", "--python", sys.executable, "-o", pins)
        files = declared_dependencies(self.source, command)
        self._run("resolving dependencies", find_uv_bin(), *resolve, tools, *files)
        return pins.read_text().replace(str(self.home), "").splitlines()

    def install(self, command: str, pins: Sequence[str]) -> None:
        tools = [next((pin for pin in pins if pin.startswith(f"{tool}==")), tool) for tool in _TOOLS]
        self._run("installing numpy and onnx", find_uv_bin(), "pip", "install", "--quiet", *tools)
        self._run("the build command", "/bin/sh", "-ec", command)

    def write_bytecode(self, backend: str) -> None:
        """A sandboxed worker can't, and would compile the same modules at every launch."""
        self._run("importing the backend", "/bin/sh", "-c", 'python -I -c "$0" "$1" || true', _IMPORT, backend)

    def _run(self, what: str, *command: str | Path) -> None:
        start = time.monotonic()
        with self._start(command) as group:
            code = group.exit_code(timeout=max(0, self.timeout - self.spent))
            if code is None:
                raise group.fail("build", f"{what} passed the build time-out of {self.timeout:g} s")
            if code:
                raise group.fail("build", f"{what} exited with status {code}")
        self.spent += time.monotonic() - start
        for path in self.home.iterdir() if self.sandbox else ():
            if path.is_symlink():  # the bot reads and writes here, and sees more than the step did
                path.unlink()

    def _start(self, command: Command) -> ProcessGroup:
        start = partial(self.sandbox.start, writable=self.writable, network=True) if self.sandbox else ProcessGroup
        return start(
            command, cwd=self.source, environment=ccache_settings(self.home, self.environment) | self.environment
        )


def _activated(home: Path, pass_env: Sequence[str]) -> dict[str, str]:
    environment = allowed_environment(pass_env)
    path = f"{home / 'env/bin'}{os.pathsep}{environment.get('PATH', os.defpath)}"
    # With uv's usual hard links, an edit or damage to one side's package would reach the other side, and uv's cache.
    return {"UV_LINK_MODE": "copy"} | environment | {"VIRTUAL_ENV": str(home / "env"), "PATH": path}


class Manifest(BaseModel):
    """The cache entry only points at the build, which can't be moved, and is written once the build is whole."""

    home: Path
    dependencies: dict[str, str]
    period: tuple[float, float] = (0, 0)  # when the build ran, in seconds since the epoch


def stored_build(key: str, checkout: Checkout, make: Callable[[], Manifest]) -> Manifest:
    """The build with this key, made now if need be."""

    def fill(entry: Path) -> None:
        start = time.time()
        manifest = make().model_copy(update={"period": (start, time.time())})
        write_checksums(manifest.home)
        (entry / _MANIFEST).write_text(manifest.model_dump_json())
        checkout.home.keep()

    def is_usable(entry: Path) -> bool:
        manifest = _read(entry)
        home = manifest.home
        if not all(manifest.period):  # an earlier release's, so what it wrote elsewhere can't be told
            return False
        if home.parent != checkout.home.path.parent:  # the cache was moved or copied
            return False
        mark_used(home)
        if not (is_whole := is_intact(home)):
            forget_build(home)
        return is_whole

    manifest = _read(cached_entry("builds", key, fill, is_usable))
    checkout.held.callback(_checksum_bytecode, manifest.home)
    return manifest


def forget_build(home: Path) -> None:
    """It is made again when it is next needed, and evicted first."""
    remove(home / CHECKSUMS_FILE)


def abandoned_homes(builds: Path) -> list[Path]:
    """Checkouts that no finished build lives in. For a cache that nothing is using."""
    kept = set()
    for manifest in builds.glob(f"*/{_MANIFEST}"):
        with contextlib.suppress(OSError, ValueError):
            kept.add(_read(manifest.parent).home.name)
    return [home for home in builds.glob("files/*") if home.name not in kept]


def _checksum_bytecode(home: Path) -> None:
    """The workers have written some, and the next run's will load it."""
    with contextlib.suppress(OSError):  # a full disk must not cost the run its result
        extend_checksums(home, ".pyc")


def _read(entry: Path) -> Manifest:
    return Manifest.model_validate_json((entry / _MANIFEST).read_bytes())
