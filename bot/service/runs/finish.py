"""A run's progress and its end, on GitHub. It is the pull request's turn throughout."""

import logging
import time

from bot.core.samples import Samples
from bot.github import outcomes
from bot.github.api.client import Client
from bot.github.api.retries import GitHubError
from bot.github.outcomes import Outcome
from bot.github.publishing import publish
from bot.github.results import ShardResults, outcome_of_cancelled_run, outcome_of_run
from bot.github.status import StatusDecision, pending_run, set_status
from bot.nightly.bisect import Bisection
from bot.nightly.wording import bisect_page
from bot.service.context import Context
from bot.service.db.database import Part, StoredRun
from bot.service.runs.searches import finish_night

_log = logging.getLogger(__name__)


def show(context: Context, run: str, stage: str, title: str, summary: str) -> None:
    stored = context.store.run(int(run))
    if stored.state == "active":
        github = context.app.client(stored.repository)
        github.show_progress(
            stored.job.target.sha, stored.job.target.run.link, title, summary, has_begun=stage == "begun"
        )


def finish(context: Context, run: str) -> None:
    stored, refused = context.store.run(int(run)), None
    if stored.state != "active" and not stored.refused:
        return
    parts = [part for part in context.store.parts_of(stored.id) if part.shard]
    try:
        headline = _report(context, stored, parts) if stored.pull else finish_night(context, stored, parts)
    except Exception as error:
        headline = f"Not reported: {outcomes.cause_of(error)}"
        if stored.pull:  # a night is not tried again, as the next one makes up for it
            refused = stored.refused or time.time()
    context.store.update_run(stored.id, state="done", headline=headline, refused=refused)
    _log.info("Run %d has ended. %s", stored.id, headline)


def _report(context: Context, stored: StoredRun, parts: list[Part]) -> str:
    github, target = context.app.client(stored.repository), stored.job.target
    try:
        try:
            outcome = _outcome(context, github, stored, parts)
        except GitHubError:  # not a failed run, which `fail_on` may let pass: its samples are judged on the next try
            raise
        except Exception as error:
            outcome = outcomes.failure(outcomes.cause_of(error))
        publish(github, target, outcome)
    except Exception as error:
        if (
            not target.reply_to and pending_run(github, target.sha) == target.run
        ):  # it may be the report that is refused
            set_status(github, target, StatusDecision("error", f"Not reported: {outcomes.cause_of(error)}"))
        raise
    return outcome.page.headline


def _outcome(context: Context, github: Client, stored: StoredRun, parts: list[Part]) -> Outcome:
    job = stored.job
    if stored.stopped:
        return outcome_of_cancelled_run(github, job.target)
    results = [context.store.result(part.id) for part in parts if not part.failure]
    if job.bisect and results:
        found = Bisection.model_validate_json(results[0])
        return Outcome(found.overall.verdict, bisect_page(found.overall, found.changes, found.culprit))
    shards = ShardResults(
        samples=[Samples.model_validate_json(result) for result in results],
        errors=[part.failure for part in parts if part.failure],
        has_conflict=any(part.error_kind == "conflict" for part in parts),
    )
    return outcome_of_run(github, job, job.target, shards, "its samples are no longer kept")
