"""What a night has to measure, and against which base. It is planned once, for all its shards and its end."""

import re
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import cache, partial
from typing import Annotated

from pydantic import Field

from bot.builds.revisions import resolve_head
from bot.compare.request import count_shards
from bot.core.errors import RunError
from bot.core.plan import ALIASED, Record
from bot.nightly import commits
from bot.nightly.racer import Racer
from bot.nightly.records import Commit, Drift, Kind, Symptom
from bot.nightly.state import RowState, Start, State
from bot.nightly.storage import Folder
from bot.system.environment import scrub
from bot.system.git import Git, GitError


class RowPlan(Record):
    row: str
    shard: int
    base: str
    drift: Drift | None  # None for a commit in the past
    reported: list[Kind]
    model: str | None = None  # the digest of the model that the base has run, and so must run again
    is_new_reference: bool = False  # the drift's reference has never run this row
    has_built: bool = False  # the base has, on an earlier night
    is_chosen: bool = False  # the base is an anchor that someone has set, and has not been raced yet


class Watch(Record):
    """An open regression, which may have recovered."""

    key: str
    symptom: Symptom
    good: str
    setup: str | None = None  # that the row must have, if it was found under another suite


class Night(Record):
    model_config = ALIASED

    commit: Commit
    anchor: str | None = None  # None for a commit in the past
    rows: Annotated[Sequence[RowPlan], Field(alias="tasks")] = ()  # those that are due
    watches: Sequence[Watch] = ()
    drift_key: str = ""  # for rows that are found to drift tonight
    suite: str | None = None
    suite_rows: Sequence[str] = ()
    follows: datetime | None = None  # when the latest result that it was planned from was recorded
    error: str = ""  # why it could not be planned

    @property
    def shards(self) -> list[int]:
        return sorted({row.shard for row in self.rows})

    @property
    def tips(self) -> set[str]:
        """Tonight's commit, and those that its steps and drift start from."""
        references = (row.drift.reference for row in self.rows if row.drift)
        return {self.commit.sha, *filter(None, [self.anchor]), *(row.base for row in self.rows), *references}

    def shard(self, number: int) -> "Night":
        return self.model_copy(update={"rows": [row for row in self.rows if row.shard == number]})

    def recorded_rows(self, state: State) -> set[str]:
        """Those that have had a result since it was planned, as when some of its jobs are run again."""
        return {name for name, row in state.rows.items() if not self.follows or row.recorded > self.follows}


def plan_night(racer: Racer, state: State, revision: str, anchor: str | None = None) -> Night:
    git, commit = racer.git, commits.describe(racer.git, revision)
    chosen = anchor or racer.config.anchor
    anchor = _anchor(git, chosen, state) or commit.sha
    shards = count_shards(len(racer.rows), racer.config.rows_per_shard)
    exists, follows_anchor = cache(git.commit), cache(partial(commits.is_ancestor, git, anchor))
    ran_nothing = bool(state.failures) and state.failures[-1].no_row_ran  # to skip its rows would turn it green
    rows = []
    for index, name in enumerate(racer.rows):
        row = state.row(racer.suite, name)
        if row and _is_done(row, commit.sha, anchor) and (row.point.rate or not ran_nothing):
            continue
        # The base is the row's last commit with a clear result. A renamed row takes over the base of its old name.
        start = Start(row.base, row.drift) if row else state.start(racer.suite, racer.suite_rows, name)
        is_moved = anchor != (row.drift.anchor if row and row.drift else state.anchor)
        if start and is_moved and (name in state.lost or not exists(start.base)):  # a new anchor is the way out
            row, start = None, Start(anchor)
        # The first night races against the anchor. A row that is added later starts at tonight's commit, so that
        # older steps, which may be accepted, are not held against it.
        start = start or Start(commit.sha if state.head else anchor)
        drift = _drift(anchor, start.drift, follows_anchor) if start.drift else None
        planned = RowPlan(
            row=name,
            shard=index % shards + 1,
            base=start.base,
            drift=(drift or Drift(anchor=anchor, reference=start.base)).model_copy(update={"change": None}),
            reported=row.point.reported if row and not row.point.settled else [],
            model=row.model if row else None,
            is_new_reference=is_moved or not row,
            has_built=start.base in state.commits,
            is_chosen=bool(chosen and not row and start.base == anchor),
        )
        rows.append(planned)
    watches = [
        Watch(key=key, symptom=symptom, good=found.good, setup=_setup(state, regression.suite, racer.suite, symptom))
        for key, regression in state.open.items()
        for symptom, found in regression.open.values()
    ]
    drifting = (watch.key for watch in watches if watch.symptom.kind == "drift")
    key = next(drifting, f"drift-{commit.sha[:12]}")
    return Night(
        commit=commit,
        anchor=anchor,
        rows=rows,
        watches=watches,
        drift_key=key,
        suite=racer.suite,
        suite_rows=racer.suite_rows,
        follows=max((row.recorded for row in state.rows.values()), default=None),
    )


def plan_past(racer: Racer, base: str, sha: str) -> Night:
    rows = [RowPlan(row=name, shard=1, base=base, drift=None, reported=[]) for name in racer.rows]
    return Night(commit=commits.describe(racer.git, sha), rows=rows, suite=racer.suite, suite_rows=racer.suite_rows)


def unplanned_night(git: Git, revision: str, cause: object) -> Night:
    return Night(commit=commits.describe(git, revision), error=scrub(str(cause)))


def _is_done(row: RowState, commit: str, anchor: str) -> bool:
    """What a night left unclear is due again, even with no new commit."""
    point = row.point
    lacks_drift = point.settled and point.rate and point.drift and point.drift.change is None
    is_current = row.measured == commit and row.drift is not None and row.drift.anchor == anchor
    return is_current and not point.is_unclear and not lacks_drift


def _setup(state: State, found_in: str, suite: str, symptom: Symptom) -> str | None:
    row = state.row(found_in, symptom.rows[0])
    return row.point.setup if row and found_in != suite else None


def _anchor(git: Git, chosen: str | None, state: State) -> str | None:
    """The one that is set, or the last that was used, or the first commit that a failed night tried."""
    if chosen:
        return resolve_head(git, chosen).commit
    return state.anchor or next((run.commit.sha for run in state.failures), None)


def _drift(anchor: str, drift: Drift, follows_anchor: Callable[[str], bool]) -> Drift:
    if drift.anchor == anchor:
        return drift
    # The anchor has moved. Steps after the new one are still taken out.
    if drift.reference != drift.anchor and follows_anchor(drift.reference):
        return Drift(anchor=anchor, reference=drift.reference)
    return Drift(anchor=anchor, reference=anchor)


def fetch_needed(git: Git, history: Folder, needed: Collection[str]) -> None:
    """A commit that `origin` no longer has is left for the night to report."""
    fetch = (*history.credentials, "fetch", "--quiet")
    # It takes the commits in between too, or a search would blame the oldest one that the clone has.
    if git.is_shallow and not all(commits.is_ancestor(git, revision, "HEAD") for revision in needed):
        history.tell("Fetching the rest of this shallow clone")
        try:
            git.run(*fetch, "--unshallow", "--tags", "origin")
        except GitError as error:
            raise RunError(
                f"this clone is shallow, and the commits to compare with can't be fetched ({error})"
            ) from error
    for revision in needed:
        if re.fullmatch(r"[0-9a-f]{40,64}", revision) and not git.commit(revision):
            git.ask(*fetch, "--no-tags", "origin", revision)
