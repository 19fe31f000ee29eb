"""A private copy of a revision. It is a real repository, as builds ask git for their version, but has no remote."""

import contextlib
import hashlib
import os
import posixpath
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from bench_suite.cache import cache_root
from bot.builds.lfs import fill_pointers, pointer_id
from bot.builds.revisions import DEEPEN, Revision
from bot.core.errors import InputError
from bot.core.samples import OPENING
from bot.system.cache import cache_in_use
from bot.system.git import Git, GitError
from bot.system.janitor import Scratch, scratch_directory

_MAX_SUBMODULE_DEPTH = 8


@dataclass(frozen=True)
class Checkout:
    home: Scratch  # the build happens here too, and is kept here if it succeeds
    source: Path
    commit: str
    edited: bool
    digest: str
    held: contextlib.ExitStack  # whatever must last as long as the checkout is in use
    pointers: Mapping[str, str]  # the Git LFS files whose content couldn't be had, with the hash of each


@contextlib.contextmanager
def check_out(git: Git, revision: Revision) -> Iterator[Checkout]:
    with cache_in_use(), scratch_directory(cache_root() / "builds" / "files") as home, contextlib.ExitStack() as held:
        source = home.path / "source"
        try:
            left = _copy_commit(git.root, git.origin, revision.commit, source)
        except GitError as error:
            if git.commit(revision.commit):
                raise
            raise InputError(f"cannot fetch {revision.commit[:7]} from origin ({error}); {DEEPEN}") from error
        edited = revision.working_tree and _copy_edits(git, source, left)
        pointers = {str(path.relative_to(source)): oid for path in left if (oid := pointer_id(path))}
        yield Checkout(home, source, revision.commit, edited, _digest(source), held, pointers)


def _copy_commit(local: Path, url: str, commit: str, destination: Path, depth: int = 0) -> list[Path]:
    """From the user's clone at `local` if that has the commit, or else from `url`. Gives the LFS pointers left."""
    if depth > _MAX_SUBMODULE_DEPTH:
        raise InputError(f"submodules are nested more than {_MAX_SUBMODULE_DEPTH} deep")
    destination.mkdir(parents=True, exist_ok=True)
    copy = Git(destination)
    copy.run("init", "--quiet", "--template=", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
    is_cloned = (local / ".git").exists()
    is_local = is_cloned and Git(local).commit(commit)
    origin = str(local) if is_local else url
    # A submodule's URL comes from the revision, so, as with `git submodule`, it may not name a path on this machine.
    protocols = "always" if is_local or not depth else "never"
    settings = ("-c", f"protocol.file.allow={protocols}", "-c", "protocol.version=2", "-c", "fetch.unpackLimit=1")
    copy.run(*settings, "fetch", "--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head", "--", origin, commit)
    copy.run("checkout", "--quiet", "--detach", commit)
    if is_local:
        copy_tags(Git(local), commit, copy)
    pointers = fill_pointers(copy, local if is_cloned else None, url)
    for path, pinned, link in _submodules(copy):
        if link.startswith(("./", "../")):
            link = _join_url(url, link)
        try:
            pointers += _copy_commit(local / path, link, pinned, destination / path, depth + 1)
        except GitError as error:
            raise InputError(
                f"cannot check out submodule {path}; try `git submodule update --init` ({error})"
            ) from error
    return pointers


def _submodules(git: Git) -> Iterator[tuple[str, str, str]]:
    """Path, commit and URL of each."""
    listing = git.ask("config", "--blob", "HEAD:.gitmodules", "--list", "-z") or ""
    settings = dict(record.partition("\n")[::2] for record in listing.split("\0"))
    urls = {
        path: settings.get(key.removesuffix("path") + "url") for key, path in settings.items() if key.endswith(".path")
    }
    for record in git.records("ls-files", "--stage", "-z") if urls else []:
        details, path = record.split("\t", 1)
        mode, commit, _ = details.split()
        if mode == "160000" and (url := urls.get(path)):
            yield path, commit, url


def _join_url(parent: str, relative: str) -> str:
    host, colon, path = parent.rpartition(":")
    return host + colon + posixpath.normpath(posixpath.join(path, relative))


def _copy_edits(git: Git, destination: Path, pointers: list[Path]) -> bool:
    """Bring a copy of HEAD up to the working tree, ignored files aside. Says whether anything differed.

    Files that may be LFS pointers are added to `pointers`.
    """
    status = git.records(
        "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=none"
    )
    paths = sorted({Path(record[3:]) for record in status if not _holds_samples(git.root / record[3:])})
    for path in reversed(paths):  # all removals first, as a file may have become a directory
        copy = destination / path
        if _is_behind_link(destination, path):
            continue
        if copy.is_symlink() or copy.is_file():
            copy.unlink()
        elif copy.is_dir():
            shutil.rmtree(copy)
    for path in paths:
        original, copy = git.root / path, destination / path
        if _is_behind_link(git.root, path):
            continue
        if original.is_symlink() or original.is_file():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original, copy, follow_symlinks=False)
            pointers.append(copy)
        elif (original / ".git").exists() and (commit := Git(original).commit("HEAD")):
            pointers += _copy_commit(original, Git(original).origin, commit, copy)
            _copy_edits(Git(original), copy, pointers)
    return bool(paths)


def _is_behind_link(root: Path, path: Path) -> bool:
    return any((root / parent).is_symlink() for parent in path.parents[:-1])


def _holds_samples(path: Path) -> bool:
    """Samples that one shard saved must not make the next shard's head a different one."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(OPENING)) == OPENING


def _digest(source: Path) -> str:
    """Of the content alone, so a working tree and the commit made from it share a build."""
    digest = hashlib.sha256()
    for directory, folders, files in os.walk(source):
        folders[:] = sorted(set(folders) - {".git"})
        for path in (Path(directory, name) for name in sorted([*folders, *files])):
            if path.is_symlink():
                content = f"link {path.readlink()}"
            elif path.is_file():
                with path.open("rb") as file:
                    content = f"{path.stat().st_mode & 0o100} {hashlib.file_digest(file, 'sha256').hexdigest()}"
            else:
                continue
            digest.update(os.fsencode(f"{path.relative_to(source)}\0{content}\0"))
    return digest.hexdigest()


def copy_tags(local: Git, commit: str, copy: Git) -> None:
    """Only commits are copied, without their files, so a long history costs little."""
    listing = local.run("for-each-ref", "--format=%(objectname) %(refname)", "--merged", commit, "refs/tags")
    if not (tags := [line.split(" ") for line in listing.split("\n") if line]):
        return
    tips = "".join(f"{tip}\n" for tip in (commit, *(target for target, _ in tags)))
    objects = local.run("rev-list", "--objects", "--no-object-names", "--filter=tree:0", "--stdin", given=tips)
    pack = copy.root / ".git/objects/pack/pack"
    local.run("pack-objects", "--quiet", "--window=0", pack, given=objects + "\n")
    shallow, theirs = copy.root / ".git/shallow", local.root / local.run("rev-parse", "--git-path", "shallow")
    shallow.unlink(missing_ok=True)
    if theirs.exists():
        shallow.write_bytes(theirs.read_bytes())
    copy.run("update-ref", "--stdin", given="".join(f"create {name} {target}\n" for target, name in tags))
