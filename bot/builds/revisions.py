"""Which two revisions the user means."""

import re
import shlex
from dataclasses import dataclass

from bot.core.errors import InputError
from bot.system.git import Git

DEEPEN = "this clone is shallow, so fetch more of it with `git fetch --unshallow`"
_USUAL_DEFAULTS = ("main", "master", "trunk")


@dataclass(frozen=True)
class Revision:
    commit: str
    working_tree: bool = False  # with whatever is not yet committed on top


def resolve_head(git: Git, name: str | None) -> Revision:
    if name is not None:
        return _resolve(git, name)
    if not (commit := git.commit("HEAD")):
        raise InputError("this repository has no commit yet")
    return Revision(commit, working_tree=True)


def resolve_base(git: Git, name: str | None, head: Revision) -> Revision:
    """By default, where the head left the default branch; or its parent; or, with no parent, the head's own commit."""
    if name is not None:
        return _resolve(git, name)
    fork = head.commit
    if tips := _default_branch_tips(git, head.commit):
        if not (found := git.ask("merge-base", head.commit, *tips)):
            hint = f", or {DEEPEN}" if git.is_shallow else ""
            raise InputError(f"HEAD shares no history with the default branch: name a BASE{hint}")
        fork = found
    # Untracked files don't count here: a stray note must not stop the last commit from being measured.
    if fork != head.commit or (head.working_tree and git.run("status", "--porcelain", "--untracked-files=no")):
        return Revision(fork)
    # The commit itself names its parent, even where a shallow clone hides it.
    parent = re.match(r"tree \w+\nparent (\w+)", git.run("cat-file", "commit", head.commit))
    return Revision(parent[1] if parent else head.commit)


def _resolve(git: Git, name: str) -> Revision:
    if not (commit := git.commit(name) or git.commit(f"origin/{name}")):
        raise InputError(f"unknown revision {name!r}" + (f"; {DEEPEN}" if git.is_shallow else ""))
    return Revision(commit)


def _default_branch_tips(git: Git, head: str) -> list[str]:
    """The local and the remote tip, as either may be ahead.

    Guessing that there is none would pass a branch on the strength of its last commit.
    """
    if name := default_branch(git):
        return _tips(git, name)
    advertised = git.ask("ls-remote", "--symref", "origin", "HEAD") or ""
    if match := re.fullmatch(r"ref: refs/heads/(\S+)\tHEAD\n(\w+)\tHEAD", advertised):
        name, tip = match.groups()
        if tips := _tips(git, name):
            return tips
        if git.commit(tip):
            return [tip]
        deepen = " --unshallow" if git.is_shallow else ""
        fetch = f"git fetch{deepen} origin {shlex.quote(f'{name}:refs/remotes/origin/{name}')}"
        raise InputError(f"this clone lacks the default branch: name a BASE, or run `{fetch}`")
    name = _only_other_branch(git, head)
    return _tips(git, name) if name else []


def default_branch(git: Git) -> str | None:
    remote = git.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    own, anywhere = (git.ask("config", *scope, "init.defaultBranch") for scope in (["--local"], []))
    names = (remote and remote.removeprefix("refs/remotes/origin/"), own, *_USUAL_DEFAULTS, anywhere)
    return next((name for name in names if name and _tips(git, name)), None)


def _only_other_branch(git: Git, head: str) -> str | None:
    def branches(*condition: str) -> set[str]:
        refs = git.run("for-each-ref", "--format=%(refname)", *condition, "refs/heads", "refs/remotes/origin").split()
        return {ref.removeprefix("refs/heads/").removeprefix("refs/remotes/origin/") for ref in refs} - {"HEAD"}

    others = sorted(branches() - branches("--contains", head))
    if len(others) > 1:
        raise InputError(
            f"the default branch is unknown, and may be any of {', '.join(others[:5])}{', …' * (len(others) > 5)}:"
            " name a BASE, or say which it is with `git config init.defaultBranch NAME`"
        )
    return others[0] if others else None


def _tips(git: Git, name: str) -> list[str]:
    return [tip for refs in ("heads", "remotes/origin") if (tip := git.commit(f"refs/{refs}/{name}"))]
