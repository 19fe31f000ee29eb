"""The bot's issues. Each opens with a hidden key, which makes it unique, and the state that the bot left it in."""

import re

from bot.github.client import Client, Issue

_MARKER = re.compile(r"<!-- perfbot:1 (\S+) (open|closed) -->")


class Tracker:
    def __init__(self, github: Client) -> None:
        self._github = github
        self._issues = self._read()

    def url(self, key: str) -> str | None:
        return self._issues[key].url if key in self._issues else None

    def left_open(self) -> list[str]:
        """The keys of those that are open, and not because a person has reopened them."""
        return [key for key, issue in self._issues.items() if issue.is_open and _was_left_open(issue)]

    def is_closed_by_a_person(self, key: str) -> bool:
        issue = self._issues.get(key)
        return issue is not None and not issue.is_open and _was_left_open(issue)

    def open(self, key: str, title: str, text: str) -> str:
        """Opens the issue or brings it up to date, and gives its address."""
        body = f"<!-- perfbot:1 {key} open -->\n{text}"
        if key not in self._issues:
            self._issues[key] = self._github.create_issue(title, body, lambda: self._read().get(key))
        issue = self._issues[key]
        if issue.body.rstrip() != body.rstrip():
            self._github.edit_issue(issue.number, body, title=title)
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
