"""What a build takes from outside its source: Python packages, native compilers, ccache and exported variables."""

import importlib.metadata
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from bench_suite.cache import cache_root
from bench_suite.values import MAX_NAME

_FILE_OPTION = re.compile(r"(?<!\S)(-r|-c|--requirements?|--constraints?)[ =]+([\w./-]+\.(?:txt|in))(?![\w./-])")
# A shell script that writes a name and a version on each line of the file $0.
LIST_VERSIONS = r"""
ask() { name=$1; shift; printf '%s\t%s\n' "$name" "$("$@" --version 2>/dev/null | head -n 1)"; }
{ ask cc ${CC:-cc}; ask c++ ${CXX:-c++}; ask rustc rustc; } > "$0"
"""
_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".rs")
_SHELLS_OWN = ("PWD", "OLDPWD", "SHLVL", "_")
_MAX_BYTES = 2**17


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


def has_native_sources(source: Path) -> bool:
    return any(name.endswith(_NATIVE_SUFFIXES) for _, _, names in os.walk(source) for name in names)


def read_versions(listing: Path) -> dict[str, str]:
    pairs = (line.partition("\t")[::2] for line in _start_of(listing).decode(errors="replace").splitlines())
    return {name[:MAX_NAME]: version[:MAX_NAME] for name, version in pairs if name and version}


def exported_variables(dump: Path, before: Mapping[str, str]) -> dict[str, str]:
    """From the output of `env -0`."""
    pairs = (record.partition("=")[::2] for record in os.fsdecode(_start_of(dump)).split("\0")[:-1])
    return {name: value for name, value in pairs if name not in _SHELLS_OWN and before.get(name) != value}


def ccache_settings(home: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Every checkout has another path and new files, and left alone ccache would miss on each of them."""
    if not shutil.which("ccache", path=environment["PATH"]):
        return {}
    return {
        **{f"CMAKE_{language}_COMPILER_LAUNCHER": "ccache" for language in ("C", "CXX", "CUDA")},
        "CCACHE_DIR": str(cache_root() / "builds" / "ccache"),
        "CCACHE_BASEDIR": str(home),
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_COMPILERCHECK": "content",  # a toolchain that is installed on every run has a new date each time
        "CCACHE_SLOPPINESS": "include_file_ctime,include_file_mtime",
    }


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAX_BYTES)
