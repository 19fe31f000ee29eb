"""Git LFS content, in place of the pointers that a checkout has."""

import hashlib
import re
import shutil
from pathlib import Path

from bot.system.git import Git

_POINTER = re.compile(rb"version https://(?:git-lfs|hawser)\.\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n")
_MOST_POINTER_BYTES = 1024
_MOST_LISTED = 100
_SERVER = re.compile(r"(?:https?|ssh|git)://|\w[\w.-]*@\w[\w.-]*:")


def fill_pointers(copy: Git, local: Path | None, url: str) -> list[Path]:
    """From the store of the user's clone at `local`, or else from the server. Gives the pointers that are left."""
    names = copy.records("ls-files", "-z", ":(attr:filter=lfs)")
    if not (pointers := {name: oid for name in names if (oid := pointer_id(copy.root / name))}):
        return []
    left = _fill(copy, pointers, _store(Git(local))) if local else pointers
    if left and _names_only_servers(copy):
        is_listable = len(left) <= _MOST_LISTED and not re.search(r"[,*?[\\]", "".join(left))
        only = [f"--include={','.join(left)}"] if is_listable else []
        copy.ask("-c", f"remote.origin.url={url}", "lfs", "fetch", *only, "origin", "HEAD")
        left = _fill(copy, left, _store(copy))
        shutil.rmtree(copy.root / ".git/lfs", ignore_errors=True)
    # Or `git describe` would call the copy dirty.
    filled = "".join(f"{name}\0" for name in pointers.keys() - left.keys())
    copy.run("update-index", "--assume-unchanged", "-z", "--stdin", given=filled)
    return [copy.root / name for name in left]


def _names_only_servers(copy: Git) -> bool:
    """`.lfsconfig` comes from the revision, so, like a submodule's URL, it may not name a path on this machine."""
    entries = copy.ask("config", "--file", ".lfsconfig", "--null", "--get-regexp", "url$") or ""
    return all(_SERVER.match(entry.partition("\n")[2]) for entry in entries.split("\0") if entry)


def _fill(copy: Git, pointers: dict[str, str], store: Path) -> dict[str, str]:
    """Gives those that the store lacks."""
    left = {}
    for name, oid in pointers.items():
        if _has_hash(content := store / "objects" / oid[:2] / oid[2:4] / oid, oid):
            shutil.copyfile(content, copy.root / name)
        else:
            left[name] = oid
    return left


def pointer_id(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file() or path.stat().st_size > _MOST_POINTER_BYTES:
        return None
    match = _POINTER.match(path.read_bytes().replace(b"\r\n", b"\n"))
    return match[1].decode() if match else None


def _store(git: Git) -> Path:
    return git.root / git.run("rev-parse", "--git-common-dir") / (git.ask("config", "lfs.storage") or "lfs")


def _has_hash(path: Path, oid: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == oid
