"""A run's progress and its end, on GitHub. It is the pull request's turn throughout."""

import logging

from bot.core.samples import Samples
from bot.github import outcomes
from bot.github.api.client import Client
from bot.github.api.retries import GitHubError
from bot.github.outcomes import Outcome
from bot.github.publishing import publish
from bot.github.results import cancellation, conclude, unmeasured
from bot.github.status import pending_run, set_status
from bot.nightly.commands import Bisection
from bot.nightly.wording import bisect_page
from bot.service.context import Context, part_prefix
from bot.service.db.runs import NIGHT, UNREPORTED, Part, StoredRun
from bot.service.runs.nights import finish_night

_log = logging.getLogger(__name__)


def show(context: Context, run: str, stage: str, title: str, summary: str) -> None:
    stored = context.store.run(int(run))
    if stored.state == "active":
        github = context.app.client(stored.repository)
        github.show_progress(stored.job.ticket, title, summary, has_begun=stage == "begun")


def finish(context: Context, run: str) -> None:
    stored = context.store.run(int(run))
    if stored.state != "active" and not (stored.headline.startswith(UNREPORTED) and stored.pull != NIGHT):
        return
    # The others are the races of a search.
    parts = [
        part for part in context.store.parts_of(stored.id) if "." not in part.id.removeprefix(part_prefix(stored.id))
    ]
    try:
        headline = finish_night(context, stored, parts) if stored.pull == NIGHT else _report(context, stored, parts)
    except Exception as error:
        headline = UNREPORTED + outcomes.cause_of(error)
    context.store.update_run(stored.id, state="done", headline=headline)
    _log.info("Run %d has ended. %s", stored.id, headline)


def _report(context: Context, stored: StoredRun, parts: list[Part]) -> str:
    github, ticket = context.app.client(stored.repository), stored.job.ticket
    try:
        try:
            outcome = _outcome(context, github, stored, parts)
        except GitHubError:  # not a failed run, which `fail_on` may let pass: its samples are judged on the next try
            raise
        except Exception as error:
            outcome = outcomes.failure(outcomes.cause_of(error))
        publish(github, ticket, outcome)
    except Exception as error:
        if not ticket.aside and pending_run(github, ticket.sha) == ticket.run:  # it may be the report that is refused
            set_status(github, ticket.sha, ticket.run, "error", UNREPORTED + outcomes.cause_of(error))
        raise
    return outcome.page.headline


def _outcome(context: Context, github: Client, stored: StoredRun, parts: list[Part]) -> Outcome:
    if stored.stopped:
        return cancellation(github, stored.job.ticket)
    results = [context.store.result(part.id) for part in parts if not part.failure]
    errors = [part.failure for part in parts if part.failure]
    if not results:
        return unmeasured(github, stored.job.ticket, errors[0] if errors else "its samples are no longer kept")
    if stored.job.bisect:
        found = Bisection.model_validate_json(results[0])
        return Outcome(found.overall.verdict, bisect_page(found.overall, found.changes, found.culprit))
    return conclude(github, stored.job, [Samples.model_validate_json(result) for result in results]).with_errors(errors)
