"""Bringing GitHub's issues into line with the state. It is safe to repeat, so the next run makes up for a failure."""

import re
from collections.abc import Iterator
from dataclasses import replace

from bot.github.acceptance import accepted_by, findings_of
from bot.github.api.client import Client, Issue
from bot.github.api.retries import GitHubError
from bot.github.comments import MAX_BYTES, Thread, acceptances
from bot.nightly import wording
from bot.nightly.records import Run
from bot.nightly.state import FAILURES_FOR_AN_ISSUE, Regression, State
from bot.report.markdown import render_line, truncated_markdown

_MARKER = re.compile(r"<!-- perfbot:1 (\S+) (open|closed) -->")
_FAILING = "failing-"
_ROOM = MAX_BYTES - 500  # the rest is for the marker, and the line that closes the issue


def announce(github: Client, state: State, run: Run) -> None:
    """What is learnt goes into the run and the state at once, so that a later failure doesn't lose it."""
    tracker = Tracker(github)
    for key, regression in state.open.items():
        culprit = regression.attributions[0].culprit
        has_news = regression.issue is None or any(attribution.key == key for attribution in run.found)
        pull = github.merged_pull(culprit.sha) if culprit and has_news else None
        thread = Thread(github, pull) if pull else None
        accepted = list(_accepted_in(thread, regression)) if thread else []
        if tracker.is_declined(key):  # whoever closed it has not seen what this run found
            unseen = {symptom.name for each in run.found if each.key == key for symptom in each.symptoms}
            accepted += [name for name in regression.open if name not in unseen and name not in accepted]
        if accepted:
            run.accepted.setdefault(key, []).extend(accepted)
            state.add_decisions({key: accepted}, {})
        if regression.open:
            page = wording.issue_page(regression)
            url = tracker.open(key, wording.issue_title(regression), truncated_markdown(page, _ROOM))
            if thread:
                _tell(thread, key, render_line(wording.pull_notice(regression, url)))
            if url != regression.issue or has_news:
                run.issues[key] = regression.issue = url

    failing = f"{_FAILING}{state.failures[0].id}" if len(state.failures) >= FAILURES_FOR_AN_ISSUE else None
    if failing and not tracker.is_declined(failing):
        tracker.open(
            failing,
            "The nightly benchmark keeps failing",
            truncated_markdown(wording.failure_page(state.failures), _ROOM),
        )
    for key in tracker.left_open():
        if key.startswith(_FAILING) and not state.failures:
            tracker.close(key, "✅ The nightly run works again.")
        elif (closed := state.regressions.get(key)) and not closed.open:
            at = closed.recovered_at
            tracker.close(key, f"✅ Recovered by {at.sha}." if at else "✅ Accepted.")


def _accepted_in(thread: Thread, regression: Regression) -> Iterator[str]:
    given = acceptances(thread)
    for name, (symptom, attribution) in regression.open.items():
        row = "" if symptom.kind == "mean" else symptom.rows[0]
        shown = findings_of(attribution.evidence) if attribution.evidence else []
        own = [finding for finding in shown if (finding.row, finding.kind) == (row, symptom.kind)]
        if own and accepted_by(own, given):
            yield name


def _tell(thread: Thread, key: str, text: str) -> None:
    try:
        thread.write(f"nightly-{key}", text)
    except GitHubError as error:
        if error.status != 403:  # the conversation is locked
            raise


class Tracker:
    def __init__(self, github: Client) -> None:
        self._github = github
        self._issues = self._read()

    def left_open(self) -> list[str]:
        """The keys of those that the bot has not closed, whatever people have done to them since."""
        return [key for key, issue in self._issues.items() if _was_left_open(issue)]

    def is_declined(self, key: str) -> bool:
        """A merge that says "Fixes #N" closes an issue as completed, and a bot for stale issues as not planned."""
        issue = self._issues.get(key)
        if not (issue and issue.is_not_planned and _was_left_open(issue)):
            return False
        return self._github.was_closed_by_a_person(issue.number)

    def open(self, key: str, title: str, text: str) -> str:
        """Opens the issue, reopens it or brings it up to date, and gives its address."""
        body = f"<!-- perfbot:1 {key} open -->\n{text}"
        if key not in self._issues:
            self._issues[key] = self._github.create_issue(title, body, lambda: self._read().get(key))
        issue = self._issues[key]
        if not issue.is_open or issue.body.rstrip() != body.rstrip():
            self._github.edit_issue(issue.number, body, title=title)
            self._issues[key] = replace(issue, body=body, is_open=True, is_not_planned=False)
        return issue.url

    def close(self, key: str, reason: str) -> None:
        issue = self._issues[key]
        text = issue.body.partition("\n")[2]
        self._github.edit_issue(issue.number, f"<!-- perfbot:1 {key} closed -->\n> {reason}\n\n{text}", is_open=False)

    def _read(self) -> dict[str, Issue]:
        oldest_last = reversed(self._github.own_issues())
        return {marker[1]: issue for issue in oldest_last if (marker := _MARKER.match(issue.body))}


def _was_left_open(issue: Issue) -> bool:
    marker = _MARKER.match(issue.body)
    return marker is not None and marker[2] == "open"
