"""The bodies of `perfbot bisect` and `perfbot nightly`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from bot.builds.revisions import resolve_head
from bot.core.errors import InputError
from bot.core.plan import Record
from bot.judge.results import Report
from bot.nightly import commits
from bot.nightly.bisect import Bisector
from bot.nightly.changes import HARMLESS, OF_ACCURACY, OF_SPEED, symptoms_of
from bot.nightly.plan import fetch_needed, plan_night, plan_past
from bot.nightly.racer import Racer
from bot.nightly.records import Attribution, Commit, Run
from bot.nightly.results import join, record
from bot.nightly.run import measure_night
from bot.nightly.state import State
from bot.nightly.storage import Folder

if TYPE_CHECKING:
    from bot.github.api.client import Client


class Bisection(Record):
    outcome: Literal["found", "no-single-commit", "no-change", "inconclusive"]
    commit: str | None  # behind the first of the changes
    culprit: Commit | None
    changes: list[Attribution]
    overall: Report  # BAD against GOOD


def bisect(racer: Racer, good: str, bad: str, metric: str | None) -> Bisection:
    good_sha, bad_sha = (resolve_head(racer.git, name).commit for name in (good, bad))
    if good_sha == bad_sha or not commits.is_ancestor(racer.git, good_sha, bad_sha):
        raise InputError(f"{good} must be an ancestor of {bad}: name the older commit first")
    overall = racer.race(good_sha, bad_sha, racer.rows)
    kinds = {"speed": OF_SPEED, "accuracy": OF_ACCURACY}.get(metric or "")
    symptoms = [symptom for symptom in symptoms_of(overall) if not kinds or symptom.kind in kinds]
    symptoms = [symptom for symptom in symptoms if symptom.kind not in HARMLESS] or symptoms
    if not symptoms:
        is_clear = all(row.change is not None and row.speed != "inconclusive" for row in overall.rows)
        outcome: Literal["no-change", "inconclusive"] = "no-change" if is_clear else "inconclusive"
        return Bisection(outcome=outcome, commit=None, culprit=None, changes=[], overall=overall)
    attributions = Bisector(racer).attribute(good_sha, bad_sha, symptoms)
    behind_first = [
        attribution
        for attribution in attributions
        if any(each.name == symptoms[0].name for each in attribution.symptoms)
    ]
    culprit = behind_first[0].culprit if len(behind_first) == 1 else None
    return Bisection(
        outcome="found" if culprit else "no-single-commit",
        commit=culprit.sha if culprit else None,
        culprit=culprit,
        changes=attributions,
        overall=overall,
    )


def nightly(
    racer: Racer,
    history: Folder,
    state: State,
    github: "Client | None" = None,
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
