"""Pull requests with one head. A status belongs to the commit, so it passes only if none of their reports fails."""

from bot.github.api.client import Client, Pull
from bot.github.api.retries import GitHubError
from bot.github.comment_state import REPORT, Ruling, Standing, acceptances, failing_verdicts, rule
from bot.github.comments import Thread
from bot.github.jobs import Run, Ticket
from bot.github.outcomes import WAITING
from bot.github.status import set_status


def set_shared_status(github: Client, pull: Pull | None, ticket: Ticket, ruling: Ruling, report: str = "") -> None:
    """Call it once the report is written, so that of two runs that end together, one sees the other."""
    run = ticket.run
    try:
        if pull and pull.sha == ticket.sha:
            run, ruling = _with_twins(github, pull, ticket, ruling)
    except GitHubError as error:
        if ruling.state == "success":
            ruling = Ruling("error", f"Can't tell if another pull request has this head. {error}", [])
    set_status(github, ticket.sha, run, ruling.state, ruling.description, report)


def _with_twins(github: Client, pull: Pull, ticket: Ticket, ruling: Ruling) -> tuple[Run, Ruling]:
    run, twins = ticket.run, github.twins_of(pull)
    own = Thread(github, ticket.pull).recall(REPORT, Standing) if twins else None
    for number in twins:
        thread = Thread(github, number)
        twin = thread.recall(REPORT, Standing)
        if not twin or not twin.verdict or twin.ticket.sha != ticket.sha or twin.headline == WAITING:
            continue
        if own and own.ticket.run == ticket.run and twin.ticket.run.is_newer_than(run):
            run = twin.ticket.run  # it holds the status, and makes only its own pull request's older runs out of date
        theirs = rule(twin, failing_verdicts(github, github.pull(number)), acceptances(thread))
        if ruling.state == "success" and theirs.state != "success":
            ruling = Ruling(theirs.state, f"#{number} has the same head. {theirs.description}", [])
    return run, ruling
