"""A run's progress and its end, on GitHub. It is the pull request's turn throughout."""

import logging

from bot.github import outcomes
from bot.github.client import Client
from bot.github.concluding import cancellation, conclude
from bot.github.outcomes import Outcome
from bot.github.publishing import publish
from bot.history.commands import Bisection
from bot.history.wording import bisect_page
from bot.samples import Samples
from bot.service.context import Context, part_prefix
from bot.service.nights import finish_night
from bot.service.store import NIGHT, Part, StoredRun

_log = logging.getLogger(__name__)


def show(context: Context, run: str, stage: str, title: str, summary: str) -> None:
    stored = context.store.run(int(run))
    if stored.state == "active":
        github = context.app.client(stored.repository)
        github.show_progress(stored.job.ticket, title, summary, has_begun=stage == "begun")


def finish(context: Context, run: str) -> None:
    stored = context.store.run(int(run))
    if stored.state != "active":
        return
    # The others are the races of a search.
    parts = [
        part for part in context.store.parts_of(stored.id) if "." not in part.id.removeprefix(part_prefix(stored.id))
    ]
    try:
        headline = finish_night(context, stored, parts) if stored.pull == NIGHT else _report(context, stored, parts)
    except Exception as error:  # it has outlasted any outage, so another attempt would end the same
        headline = f"Not reported: {outcomes.cause_of(error)}"
    context.store.update_run(stored.id, state="done", headline=headline)
    _log.info("Run %d has ended. %s", stored.id, headline)


def _report(context: Context, stored: StoredRun, parts: list[Part]) -> str:
    github = context.app.client(stored.repository)
    try:
        outcome = _outcome(context, github, stored, parts)
    except Exception as error:
        outcome = outcomes.failure(outcomes.cause_of(error))
    publish(github, stored.job.ticket, outcome)
    return outcome.page.headline


def _outcome(context: Context, github: Client, stored: StoredRun, parts: list[Part]) -> Outcome:
    if stored.stopped:
        return cancellation(github, stored.job.ticket)
    results = [context.store.result(part.id) for part in parts if not part.failure]
    errors = [part.failure for part in parts if part.failure]
    if not results:
        return outcomes.failure(errors[0])
    if stored.job.bisect:
        found = Bisection.model_validate_json(results[0])
        return Outcome(found.overall.verdict, bisect_page(found.overall, found.changes, found.culprit))
    return conclude(github, stored.job, [Samples.model_validate_json(result) for result in results]).with_errors(errors)
