"""What a night has to measure: a pure function of the history and the repository, so every shard gets the same."""

from collections.abc import Callable
from functools import cache, partial

from bot.builds.git import Git
from bot.builds.revisions import resolve_head
from bot.github.jobs import count_shards
from bot.history import commits
from bot.history.racer import Racer
from bot.history.records import Commit, Drift, Kind, Symptom
from bot.history.state import RowState, State
from bot.plan import Record


class Task(Record):
    row: str
    shard: int
    base: str
    drift: Drift | None  # None for a commit in the past
    reported: list[Kind]


class Watch(Record):
    """An open regression, which may have recovered."""

    key: str
    symptom: Symptom
    good: str


class Night(Record):
    commit: Commit
    anchor: str | None  # None for a commit in the past
    tasks: list[Task]
    watches: list[Watch]
    drift_key: str  # for rows that are found to drift tonight

    @property
    def shards(self) -> list[int]:
        return sorted({task.shard for task in self.tasks})

    def shard(self, number: int) -> "Night":
        return self.model_copy(update={"tasks": [task for task in self.tasks if task.shard == number]})


def plan_night(racer: Racer, state: State, revision: str, anchor: str | None = None) -> Night:
    git, commit = racer.git, commits.describe(racer.git, revision)
    exists = cache(git.commit)
    anchor = _anchor(git, anchor or racer.config.anchor, state) or commit.sha
    shards = count_shards(len(racer.rows), racer.config.rows_per_shard)
    follows_anchor = cache(partial(commits.is_ancestor, git, anchor))
    tasks = []
    for index, name in enumerate(racer.rows):
        row = state.rows.get(name)
        if row and row.measured == commit.sha and row.drift and row.drift.anchor == anchor:
            continue
        if row and exists(row.base):
            base, reported = row.base, [] if row.point.settled else row.point.reported
            drift = _drift(anchor, row, follows_anchor)
        else:
            # A new row starts where it was first due: older steps, which may be accepted, are not held against it.
            tried = (run.commit.sha for run in state.failures if name in run.gaps and exists(run.commit.sha))
            base = next(tried, commit.sha) if state.head else anchor
            drift, reported = Drift(anchor=anchor, reference=base), []
        if not exists(drift.reference):
            drift = drift.model_copy(update={"reference": base})
        tasks.append(Task(row=name, shard=index % shards + 1, base=base, drift=drift, reported=reported))
    watches = [
        Watch(key=key, symptom=symptom, good=blame.good)
        for key, regression in state.open.items()
        for symptom, blame in regression.open.values()
    ]
    drifting = (watch.key for watch in watches if watch.symptom.kind == "drift")
    key = next(drifting, f"drift-{commit.sha[:12]}")
    return Night(commit=commit, anchor=anchor, tasks=tasks, watches=watches, drift_key=key)


def plan_past(racer: Racer, base: str, sha: str) -> Night:
    tasks = [Task(row=name, shard=1, base=base, drift=None, reported=[]) for name in racer.rows]
    return Night(commit=commits.describe(racer.git, sha), anchor=None, tasks=tasks, watches=[], drift_key="")


def _anchor(git: Git, chosen: str | None, state: State) -> str | None:
    """The one that is set, or the last that was used, or the first commit that a failed night tried."""
    if chosen:
        return resolve_head(git, chosen).commit
    known = state.anchor or next((run.commit.sha for run in state.failures), None)
    return known and git.commit(known)


def _drift(anchor: str, row: RowState, follows_anchor: Callable[[str], bool]) -> Drift:
    if row.drift and row.drift.anchor == anchor:
        return row.drift
    # The anchor has moved. Steps after the new one are still taken out.
    if row.drift and row.drift.reference != row.drift.anchor and follows_anchor(row.drift.reference):
        return Drift(anchor=anchor, reference=row.drift.reference)
    return Drift(anchor=anchor, reference=anchor)
