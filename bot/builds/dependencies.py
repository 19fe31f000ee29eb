"""The Python packages that a checkout asks for, and those that its build has installed."""

import importlib.metadata
import re
from pathlib import Path

from bench_suite.values import MAX_NAME

_FILE_OPTION = re.compile(r"(?<!\S)(-r|-c|--requirements?|--constraints?)[ =]+([\w./-]+\.(?:txt|in))(?![\w./-])")


def declared_dependencies(source: Path, command: str) -> list[str]:
    """Arguments for `uv pip compile`: the project's own list, and the files that the build command names."""
    pyproject = source / "pyproject.toml"
    arguments = []
    if pyproject.is_file() and re.search(rb"^\s*\[project\]", pyproject.read_bytes(), re.M):
        arguments.append("pyproject.toml")
    elif (source / "setup.py").is_file():
        arguments.append("setup.py")
    if not re.search(r"\b(pip3? install|uv sync)\b", command):
        arguments.clear()  # the project is built in place, so its list is not what gets installed
    if arguments and (extras := re.search(r"\.\[([\w, -]+)\]", command)):
        arguments += [f"--extra={extra}" for extra in extras[1].replace(",", " ").split()]
    for option, name in _FILE_OPTION.findall(command):
        if (source / name).is_file():
            arguments += ["--constraint", f"./{name}"] if option.lstrip("-").startswith("c") else [f"./{name}"]
    return arguments


def site_folders(home: Path) -> list[str]:
    return [str(path) for path in home.glob("env/lib/python*/site-packages")]


def installed_packages(home: Path) -> dict[str, str]:
    """Read from the metadata files, so that none of the build's code runs. The project itself is left out."""
    return {
        package.name.lower().replace("_", "-")[:MAX_NAME]: package.version[:MAX_NAME]
        for package in importlib.metadata.distributions(path=site_folders(home))
        if package.name and package.version and home.name not in (package.read_text("direct_url.json") or "")
    }
