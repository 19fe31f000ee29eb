"""From what a night's shards have measured to a stored run. This builds nothing, so it may hold a write token."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from bot.nightly import commits
from bot.nightly.plan import Night
from bot.nightly.records import Results, Run
from bot.nightly.state import State
from bot.nightly.storage import Folder
from bot.system.git import Git

if TYPE_CHECKING:
    from bot.github.api.client import Client


def join(git: Git, night: Night, shards: Sequence[Results], errors: Sequence[str] = ()) -> Run:
    """Results that weren't due, such as those left by an earlier attempt at the same job, are dropped."""
    if night.error:
        return Run(commit=night.commit, errors=[night.error])
    due = {planned.row: planned.base for planned in night.rows}
    shards = [
        shard
        for shard in shards
        if shard.commit.sha == night.commit.sha and all(due.get(each.name) == each.base for each in shard.points)
    ]
    points = {point.name: point for shard in shards for point in shard.points}
    recovered: dict[str, list[str]] = {}
    for shard in shards:
        for key, names in shard.recovered.items():
            recovered.setdefault(key, []).extend(names)
    return Run(
        commit=night.commit,
        past=night.anchor is None,
        anchor=night.anchor,
        repository_url=commits.web_address(git),
        suite=night.suite,
        suite_rows=list(night.suite_rows),
        points=[points[name] for name in due if name in points],
        gaps=[name for name in due if name not in points],
        races=[race for shard in shards for race in shard.races],
        found=[attribution for shard in shards for attribution in shard.found],
        recovered=recovered,
        lost=[name for shard in shards for name in shard.lost],
        unclear_drift=[name for shard in shards for name in shard.unclear_drift],
        errors=list(dict.fromkeys([*errors, *(error for shard in shards for error in shard.errors)])) if due else [],
    )


def record(
    run: Run, state: State, history: Folder, git: Git, github: "Client | None", accept: Collection[str] = ()
) -> Run:
    """Adds the run to the state and the history, even if GitHub fails. `accept` are the keys of open regressions."""
    state.add(run)
    run.accepted.update({key: list(state.regressions[key].open) for key in accept})
    state.add_decisions(run.accepted, {})
    try:
        if github:
            from bot.nightly.issues import announce

            announce(github, state, run)
    finally:
        if not run.is_idle or run.accepted or run.issues:
            history.append(run)
            if state.anchor:
                history.keep(git, state.anchor, state.needed_commits())
    return run
