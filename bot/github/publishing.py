"""Telling a pull request that a run has started, and how it ended. Each call is safe to repeat."""

import re
from dataclasses import replace

from bot.github.acceptance import compounded
from bot.github.api.client import Client, Pull
from bot.github.api.retries import GitHubError
from bot.github.comment_state import (
    MAX_BANNER_BYTES,
    REPLY,
    REPORT,
    RUNNING,
    Ruling,
    Standing,
    acceptance_banner,
    acceptances,
    failing_verdicts,
    rule,
    write_report,
)
from bot.github.comments import MAX_BYTES, Thread, encode
from bot.github.jobs import Cancel, Ticket
from bot.github.outcomes import Outcome
from bot.github.shared_status import set_shared_status
from bot.github.status import may_replace, pending_run, set_status
from bot.report.page import MARKS, Page
from bot.report.truncation import fit

_MAX_MEMORY_BYTES = 20_000
_ROOM = MAX_BYTES - MAX_BANNER_BYTES  # for a report and its memory


class CommentFailed(GitHubError):
    """The status was set all the same."""


def announce(github: Client, ticket: Ticket, cancel: Cancel, *, asked: bool = False) -> None:
    """Runs that this one makes pointless are cancelled. Only a run that was `asked` for is worth a new comment."""
    measuring = f"⏳ [Measuring]({ticket.run.url}) `{ticket.sha[:7]}`"
    if ticket.aside:
        text = f"{measuring}. {_aside_note(ticket)}"
        Thread(github, ticket.pull).write(f"{RUNNING}{ticket.aside}", text, Standing(ticket=ticket))
        return
    older = [pending_run(github, ticket.sha)]
    set_status(github, ticket.sha, ticket.run, "pending", "Measuring")
    if ticket.queued:
        return
    if older[0] and github.twins_of(github.pull(ticket.pull)):  # the status may be another pull request's
        older = []
    thread = Thread(github, ticket.pull)
    last = thread.recall(REPORT, Standing)
    if (last or asked) and may_replace(last.ticket.run if last else None, ticket.run, pending=True):
        older.append(last.ticket.run if last and not last.verdict else None)
        banner = f"{measuring}. Anything below is from an earlier run." if last else f"{measuring}."
        write_report(thread, Standing(ticket=ticket, notified=last.notified if last else None), banner)
    for run in {run for run in older if run and ticket.run.is_newer_than(run) and run.id != ticket.run.id}:
        cancel(run)


def publish(github: Client, ticket: Ticket, outcome: Outcome) -> None:
    page = with_footer(github, outcome.page, ticket)
    if ticket.aside:  # a new comment, as an edit would notify nobody
        thread = Thread(github, ticket.pull)
        thread.write(f"{REPLY}{ticket.aside}", f"> {_aside_note(ticket)}\n\n{fit(page, _ROOM)}")
        thread.remove(f"{RUNNING}{ticket.aside}")
        return
    standing = Standing(ticket=ticket, verdict=outcome.verdict, headline=page.headline, findings=[*outcome.findings])
    pull, ruling = None, Ruling("error", "The bot failed to report: see the log", [])
    try:
        pull = github.pull(ticket.pull)
        fail_on, thread = failing_verdicts(github, pull), Thread(github, ticket.pull)
        threads = [*(Thread(github, number) for number in outcome.pulls_ahead if number != ticket.pull), thread]
        ruling = rule(standing, fail_on, compounded([acceptances(each) for each in threads]))
        if not ticket.queued:
            _update_report(thread, pull, standing, ruling, replace(outcome, page=page))
        elif ruling.state != "success" and outcome.is_news:
            thread.write(f"queue-{ticket.sha}", "> This is from the merge queue.\n\n" + fit(page, _ROOM))
    except GitHubError as error:
        raise CommentFailed(str(error), error.status) from error
    finally:
        set_shared_status(github, pull, ticket, ruling, fit(page, _ROOM))


def with_footer(github: Client, page: Page, ticket: Ticket) -> Page:
    links = f"[{github.run_link}]({ticket.run.url}) for `{ticket.sha[:7]}`. `/benchmark help` lists the commands."
    return replace(page, footer=[*page.footer, " " if page.footer else "", links])


def _aside_note(ticket: Ticket) -> str:
    return f"[This command](#issuecomment-{ticket.aside}) is not the configured run, so it leaves the status alone."


def _update_report(thread: Thread, pull: Pull, standing: Standing, ruling: Ruling, outcome: Outcome) -> None:
    run, last = standing.ticket.run, thread.recall(REPORT, Standing)
    is_current = pull.is_open and pull.sha == standing.ticket.sha
    # A run that is out of date only clears away its own "Measuring".
    owner = last.ticket.run if last else None
    if not (may_replace(owner, run, pending=False) if is_current else owner and owner.url == run.url):
        return
    notified = last.notified if last else None
    if outcome.verdict in ("ok", "improvement") or ruling.accepted:
        notified = None
    elif is_current and outcome.is_news and notified not in (outcome.verdict, "regression"):
        notified = outcome.verdict
        if comment := thread.comment(REPORT):  # or else posting the report is the notification
            author = f"@{pull.author}: " if re.fullmatch(r"[\w-]+", pull.author, re.A) else ""
            news = f"{MARKS[outcome.page.tone]} {author}{standing.headline}, at `{pull.sha[:7]}`."
            thread.write(f"alert-{run.id}-{run.started}", f"{news} See [the report]({comment.url}).")
    standing = standing.model_copy(update={"notified": notified})
    if len(encode(standing)) > _MAX_MEMORY_BYTES:
        standing = standing.model_copy(update={"findings": None})
    banner = acceptance_banner(ruling) if pull.sha == standing.ticket.sha else "This is about an earlier commit."
    write_report(thread, standing, banner, fit(outcome.page, _ROOM - len(encode(standing))))
