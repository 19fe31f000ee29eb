"""Bringing GitHub's issues into line with the state. It is safe to repeat, so the next run makes up for a failure."""

from collections.abc import Iterator

from bot.github.client import Client
from bot.github.findings import accepted_by, findings_of
from bot.github.issues import Tracker
from bot.github.retries import GitHubError
from bot.github.standings import acceptances
from bot.github.thread import MAX_BYTES, Thread
from bot.history import wording
from bot.history.records import Run
from bot.history.state import FAILURES_FOR_AN_ISSUE, Regression, State
from bot.report.markdown import render_line
from bot.report.truncation import fit

_FAILING = "failing-"
_ROOM = MAX_BYTES - 500  # the rest is for the marker, and the line that closes the issue


def announce(github: Client, state: State, run: Run) -> None:
    """What is learnt goes into the run and the state at once, so that a later failure doesn't lose it."""
    tracker = Tracker(github)
    for key, regression in state.open.items():
        culprit = regression.blames[0].culprit
        has_news = regression.issue is None or any(blame.key == key for blame in run.found)
        pull = github.merged_pull(culprit.sha) if culprit and has_news else None
        thread = Thread(github, pull) if pull else None
        accepted = list(_accepted_in(thread, regression)) if thread else []
        if tracker.is_declined(key):  # whoever closed it has not seen what this run found
            unseen = {symptom.name for blame in run.found if blame.key == key for symptom in blame.symptoms}
            accepted += [name for name in regression.open if name not in unseen and name not in accepted]
        if accepted:
            run.accepted.setdefault(key, []).extend(accepted)
            state.add_decisions({key: accepted}, {})
        if regression.open:
            page = wording.issue_page(regression)
            url = tracker.open(key, wording.issue_title(regression), fit(page, _ROOM))
            if thread:
                _tell(thread, key, render_line(wording.pull_notice(regression, url)))
            if url != regression.issue or has_news:
                run.issues[key] = regression.issue = url

    failing = f"{_FAILING}{state.failures[0].id}" if len(state.failures) >= FAILURES_FOR_AN_ISSUE else None
    if failing and not tracker.is_declined(failing):
        tracker.open(failing, "The nightly benchmark keeps failing", fit(wording.failure_page(state.failures), _ROOM))
    for key in tracker.left_open():
        if key.startswith(_FAILING) and not state.failures:
            tracker.close(key, "✅ The nightly run works again.")
        elif (closed := state.regressions.get(key)) and not closed.open:
            at = closed.recovered_at
            tracker.close(key, f"✅ Recovered by {at.sha}." if at else "✅ Accepted.")


def _accepted_in(thread: Thread, regression: Regression) -> Iterator[str]:
    given = acceptances(thread)
    shown = {id(blame): findings_of(blame.evidence) for blame in regression.blames if blame.evidence}
    for name, (symptom, blame) in regression.open.items():
        row = "" if symptom.kind == "mean" else symptom.rows[0]
        own = [finding for finding in shown.get(id(blame), []) if (finding.row, finding.kind) == (row, symptom.kind)]
        if own and accepted_by(own, given):
            yield name


def _tell(thread: Thread, key: str, text: str) -> None:
    try:
        thread.write(f"nightly-{key}", text)
    except GitHubError as error:
        if error.status != 403:  # the conversation is locked
            raise
