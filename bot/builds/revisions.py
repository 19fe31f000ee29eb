"""Which two revisions the user means."""

from dataclasses import dataclass

from bot.builds.git import Git
from bot.errors import InputError

_DEEPEN = "this clone is shallow, so fetch more of it with `git fetch --unshallow`"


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
    if tips := _default_branch_tips(git):
        if not (found := git.ask("merge-base", head.commit, *tips)):
            hint = f", or {_DEEPEN}" if git.is_shallow else ""
            raise InputError(f"HEAD shares no history with the default branch: name a BASE{hint}")
        fork = found
    # Untracked files don't count here: a stray note must not stop the last commit from being measured.
    if fork != head.commit or (head.working_tree and git.run("status", "--porcelain", "--untracked-files=no")):
        return Revision(fork)
    return Revision(git.commit(f"{head.commit}^") or head.commit)


def _resolve(git: Git, name: str) -> Revision:
    if not (commit := git.commit(name) or git.commit(f"origin/{name}")):
        raise InputError(f"unknown revision {name!r}" + (f"; {_DEEPEN}" if git.is_shallow else ""))
    return Revision(commit)


def _default_branch_tips(git: Git) -> list[str]:
    """The local and the remote tip, as either may be ahead."""
    remote_default = git.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    names = [remote_default.removeprefix("refs/remotes/origin/")] if remote_default else []
    for name in (*names, "main", "master", "trunk"):
        if tips := [tip for refs in ("heads", "remotes/origin") if (tip := git.commit(f"refs/{refs}/{name}"))]:
            return tips
    return []
