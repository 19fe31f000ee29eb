"""Whether each side runs its own code. If both run one copy, a race says nothing of the change."""

import contextlib
import filecmp
import functools
import importlib.metadata
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path
from psutil import Process

from bench_suite.cache import cache_root
from bot.builds.dependencies import site_folders
from bot.builds.environments import Build, forget_build
from bot.core.errors import RunError
from bot.system.procfs import mapped_files

_IMPORT_ROOTS = (".", "src", "python", "lib")
_PERFBOT = Path(__file__).resolve().parents[1]  # both sides run its worker, whatever files of that name they have


@dataclass(frozen=True)
class UsedFiles:
    """Of one worker."""

    modules: Mapping[str, Path]
    others: frozenset[Path]  # libraries, programs and data


class _Side:
    def __init__(self, build: Build, used: UsedFiles) -> None:
        assert build.checkout
        self.build, self.source = build, build.checkout.resolve()
        modules = {
            name: path for name, path in used.modules.items() if name.split(".")[0] not in sys.stdlib_module_names
        }
        # By the path below the import root, such as package/module.py.
        self.modules = {
            Path(*path.parts[-name.count(".") - 1 - (path.stem == "__init__") :]): path
            for name, path in modules.items()
        }
        files = filter(None, map(_real_file, {*modules.values(), *used.others}))
        self.files = {path for path in files if not path.is_relative_to(_PERFBOT)}
        self._roots = [
            self.source / name for name in _IMPORT_ROOTS if not (self.source / name / "__init__.py").exists()
        ]

    def unused_source(self, module: Path) -> Path | None:
        """The checkout's own file for a module that was loaded from elsewhere."""
        if module.is_absolute() or ".." in module.parts or not (loaded := _real_file(self.modules[module])):
            return None
        owns = (_real_file(root / module) for root in self._roots)
        return None if loaded.is_relative_to(self.source) else next(filter(None, owns), None)


def check_isolation(base: tuple[Build, UsedFiles], head: tuple[Build, UsedFiles]) -> None:
    if not base[0].checkout or not head[0].checkout or base[0].checkout == head[0].checkout:
        return
    sides = _Side(*base), _Side(*head)
    alone = (complaint for side in sides for check in (_other_builds, _releases) for complaint in check(side))
    for complaint in (*_shared_files(*sides), *_shadowed_modules(*sides), *alone):
        for side in sides:  # once a third build had replaced a shared file, nothing would tell that these wrote it
            forget_build(side.source.parent)
        raise RunError(f"the sides don't run their own code: {complaint}")


def _shared_files(base: _Side, head: _Side) -> Iterator[str]:
    uv_cache = Path(base.build.environment.get("UV_CACHE_DIR", user_cache_path("uv")))
    places = (Path("/proc"), Path("/sys"), cache_root(), uv_cache)
    neutral = [place.resolve() for place in places]
    for path in sorted(base.files & head.files - mapped_files(Process())):
        if path.suffix == ".pyc" or any(map(path.is_relative_to, neutral)):
            continue
        if any(side.build.period[0] <= path.stat().st_ctime <= side.build.period[1] for side in (base, head)):
            yield (
                f"both use {path}, which a build wrote outside its own folders."
                " Install into $VIRTUAL_ENV, and shared tools with `setup`"
            )
        elif _is_code(path) and _has_changed_namesake(path, base, head):
            yield f"both use {path}, in place of the file of that name in their checkouts"


def _other_builds(side: _Side) -> Iterator[str]:
    """As through a link or a .pth file that each build writes to one place."""
    home = side.source.parent
    for path in sorted(side.files):
        if path.is_relative_to(home.parent) and not path.is_relative_to(home):
            yield f"a side uses {path}, of another build. Install into $VIRTUAL_ENV, and link to it from nowhere else"


def _has_changed_namesake(path: Path, base: _Side, head: _Side) -> bool:
    name = _unversioned(path.name)
    if any(_unversioned(each.name) == name and each.is_relative_to(head.source.parent) for each in head.files):
        return False
    old, new = (_code_files(side.source).get(name, set()) for side in (base, head))
    return any(not filecmp.cmp(base.source / each, head.source / each, shallow=False) for each in old & new)


def _shadowed_modules(base: _Side, head: _Side) -> Iterator[str]:
    for module in sorted(base.modules.keys() & head.modules.keys()):
        if (old := base.unused_source(module)) and (new := head.unused_source(module)):
            is_changed = not filecmp.cmp(old, new, shallow=False)
            if is_changed and filecmp.cmp(base.modules[module], head.modules[module], shallow=False):
                yield f"{module} has changed, but both import one version of it: {head.modules[module]}"


def _releases(side: _Side) -> Iterator[str]:
    """This also finds a release whose Python is the checkout's, while its native code is not."""
    shadowed = {module.as_posix(): path for module, path in side.modules.items() if side.unused_source(module)}
    for package in importlib.metadata.distributions(path=site_folders(side.source.parent)) if shadowed else ():
        is_from_index = package.read_text("INSTALLER") and not package.read_text("direct_url.json")
        files = shadowed.keys() & {file.as_posix() for file in package.files or []} if is_from_index else set()
        if files and not any(side.source.rglob(f"*-{package.version}-*.whl")):
            yield f"{shadowed[min(files)]}, from the release {package.name} {package.version}, hides the checkout's"


@functools.lru_cache(maxsize=2)
def _code_files(source: Path) -> Mapping[str, set[Path]]:
    """By name, and relative to the source."""
    found = defaultdict(set)
    for directory, _, names in os.walk(source):
        for path in (Path(directory, name) for name in names):
            if _is_code(path) and _real_file(path):
                found[_unversioned(path.name)].add(path.relative_to(source))
    return found


def _is_code(path: Path) -> bool:
    return _unversioned(path.name).endswith((".so", ".py")) or os.access(path, os.X_OK)


def _unversioned(name: str) -> str:
    return re.sub(r"\.so[.\d]+$", ".so", name)


def _real_file(path: Path) -> Path | None:
    with contextlib.suppress(OSError):
        return path.resolve() if path.is_file() else None
    return None
