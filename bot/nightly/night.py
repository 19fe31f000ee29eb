"""A whole night, and its end: from what the shards have measured to a stored run.

`join` and `record` build nothing, so they may hold a write token.
"""

from collections.abc import Collection, Sequence

from bot.builds.revisions import resolve_head
from bot.core.errors import InputError
from bot.github.api.client import Client
from bot.nightly import commits
from bot.nightly.issues import announce
from bot.nightly.plan import Night, fetch_needed, plan_night, plan_past
from bot.nightly.racer import Racer
from bot.nightly.races import measure_night
from bot.nightly.records import Results, Run
from bot.nightly.state import State
from bot.nightly.storage import Folder
from bot.system.git import Git


def nightly(
    racer: Racer,
    history: Folder,
    state: State,
    github: Client | None = None,
    *,
    anchor: str | None = None,
    since: str | None = None,
    accept: Sequence[str] = (),
) -> Run:
    git, head = racer.git, resolve_head(racer.git, "HEAD").commit
    keys = [_open_key(state, text) for text in accept]
    fetch_needed(
        git, history, state.needed_commits() | {each for each in (anchor or racer.config.anchor, since) if each}
    )
    earlier = commits.since(git, since, head) if since else []
    for previous, sha in zip(earlier[:1] + earlier, earlier, strict=False):
        if sha in state.commits or sha == head:
            continue
        if state.head is None or commits.is_ancestor(git, state.head, sha):
            night = plan_night(racer, state, sha, anchor)
        else:
            night = plan_past(racer, previous, sha)
        # GitHub hears only of what is still open at the end.
        record(join(git, night, [measure_night(racer, night)]), state, history, git, None)
    night = plan_night(racer, state, head, anchor)
    return record(join(git, night, [measure_night(racer, night)]), state, history, git, github, keys)


def _open_key(state: State, text: str) -> str:
    matches = [key for key in state.open if key.startswith(text)]
    if len(matches) != 1:
        raise InputError(f"{text!r} doesn't name one open regression; those are: {', '.join(state.open) or 'none'}")
    return matches[0]


def join(
    git: Git, night: Night, shards: Sequence[Results], errors: Sequence[str] = (), recorded: Collection[str] = ()
) -> Run:
    """A shard that was run again has measured all its rows, but those that are `recorded` keep their first result."""
    if night.error:
        return Run(commit=night.commit, errors=[night.error])
    due = [planned.row for planned in night.rows if planned.row not in recorded]
    unfinished = {planned.shard for planned in night.rows if planned.row in due}
    bases = {planned.row: planned.base for planned in night.rows if planned.shard in unfinished}
    shards = [  # without those that an earlier attempt has left
        shard
        for shard in shards
        if shard.commit.sha == night.commit.sha and all(bases.get(each.name) == each.base for each in shard.points)
    ]
    points = {point.name: point for shard in shards for point in shard.points}
    found = [
        attribution.model_copy(update={"symptoms": symptoms})
        for shard in shards
        for attribution in shard.found
        if (symptoms := [each for each in attribution.symptoms if set(each.rows).intersection(due)])
    ]
    recovered: dict[str, list[str]] = {}
    for watch in (watch for watch in night.watches if watch.symptom.rows[0] in due):
        if any(watch.symptom.name in shard.recovered.get(watch.key, ()) for shard in shards):
            recovered.setdefault(watch.key, []).append(watch.symptom.name)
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
        found=found,
        recovered=recovered,
        lost=[name for shard in shards for name in shard.lost if name in due],
        unclear_drift=[name for shard in shards for name in shard.unclear_drift if name in due],
        errors=list(dict.fromkeys([*errors, *(error for shard in shards for error in shard.errors)])) if due else [],
    )


def record(
    run: Run, state: State, history: Folder, git: Git, github: Client | None, accept: Collection[str] = ()
) -> Run:
    """Adds the run to the state and the history, even if GitHub fails. `accept` are the keys of open regressions."""
    state.add(run)
    run.accepted.update({key: list(state.regressions[key].open) for key in accept})
    state.add_decisions(run.accepted, {})
    try:
        if github:
            announce(github, state, run)
    finally:
        if not run.is_idle or run.accepted or run.issues:
            history.append(run)
            if state.anchor:
                history.keep(git, state.anchor, state.needed_commits())
    return run
