"""Pull requests with one head. A status belongs to the commit, so it passes only if none of their reports fails."""

from bot.github.client import Client, Pull
from bot.github.jobs import Ticket
from bot.github.outcomes import WAITING
from bot.github.standings import REPORT, Ruling, Standing, acceptances, failing_verdicts, rule
from bot.github.statuses import set_status
from bot.github.thread import Thread


def set_shared_status(github: Client, pull: Pull | None, ticket: Ticket, ruling: Ruling, report: str = "") -> None:
    """Call it once the report is written, so that of two runs that end together, one sees the other."""
    run = ticket.run
    twins = github.twins_of(pull) if pull and pull.sha == ticket.sha else []
    own = Thread(github, ticket.pull).recall(REPORT, Standing) if twins else None
    for number in twins:
        thread = Thread(github, number)
        twin = thread.recall(REPORT, Standing)
        if not twin or not twin.verdict or twin.ticket.sha != ticket.sha or twin.headline == WAITING:
            continue
        if own and own.ticket.run == ticket.run and twin.ticket.run.is_newer_than(run):
            run = twin.ticket.run  # it holds the status, and makes only its own pull request's older runs out of date
        theirs = rule(twin, failing_verdicts(github, github.pull(number)), acceptances(thread))
        if ruling.state == "success" != theirs.state:
            ruling = Ruling(theirs.state, f"#{number} has the same head. {theirs.description}", [])
    set_status(github, ticket.sha, run, ruling.state, ruling.description, report)
