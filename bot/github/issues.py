"""The bot's issues. Each opens with a hidden key, which makes it unique, and the state that the bot left it in."""

import re
from dataclasses import replace

from bot.github.client import Client, Issue

_MARKER = re.compile(r"<!-- perfbot:1 (\S+) (open|closed) -->")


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
