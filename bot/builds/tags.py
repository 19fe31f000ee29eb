"""The tags and the history that `git describe` needs, from which many builds take their version."""

from bot.system.git import Git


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
