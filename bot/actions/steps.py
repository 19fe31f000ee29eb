"""The workflows' steps that talk to GitHub. None of them runs PR code."""

import json
import time
from collections.abc import Callable
from functools import partial

from bot.actions import artifacts, runner, workflow_runs
from bot.core.config import Config
from bot.core.errors import InputError
from bot.github import outcomes
from bot.github.api.client import Client
from bot.github.api.events import Changed, Commented, Queued, read_event
from bot.github.base_config import config_at
from bot.github.command_handlers import obey
from bot.github.command_parser import Benchmark
from bot.github.job_selection import plan_event, ticket_for
from bot.github.jobs import Job, Run, Ticket
from bot.github.outcomes import Outcome
from bot.github.publishing import CommentFailed, announce, publish, with_footer
from bot.github.results import cancellation, conclude, job_behind, unmeasured


def plan() -> None:
    github, name = runner.connect(), runner.setting("GITHUB_EVENT_NAME")
    if name == "push":
        runner.set_outputs(runner=(config_at(github, runner.setting("GITHUB_SHA")) or Config()).runner)
        return
    event = read_event(name, runner.payload())
    if isinstance(event, Commented):
        cancel = partial(_cancel, github)
        if job := obey(github, event, runner.this_run(event.created.timestamp()), cancel, _refuse_bisect):
            _hand_on(job)  # first, so that whatever happens next, the report job settles the status
            announce(github, job.ticket, cancel, asked=True)
    elif event:  # its token may be read-only, so the report workflow speaks for this run
        planned = plan_event(github, event, runner.this_run(time.time()))
        if isinstance(planned, Job):
            _hand_on(planned)
        else:
            runner.summarise(planned.page)


def report_command() -> None:
    github, job = runner.connect(), runner.given_job()
    conclusion = runner.setting("PERFBOT_CONCLUSION")
    _settle(github, job.ticket, partial(_outcome, github, job, job.ticket, conclusion))


def report_workflow_run() -> None:
    github, measured = runner.connect(), workflow_runs.read_workflow_run(runner.payload())
    if not (event := workflow_runs.event_behind(github, measured)):
        runner.set_outputs(settled="true")
        return
    run = runner.workflow_run(measured.id, measured.run_attempt, measured.run_started_at.timestamp())
    ticket = ticket_for(event, run)
    if measured.conclusion == "action_required":
        _ask_for_approval(github, event, run)
    elif measured.conclusion:
        _settle(github, ticket, partial(_outcome, github, event, ticket, measured.conclusion))
    else:
        announce(github, ticket, partial(_cancel, github))
        if not ticket.queued:
            workflow_runs.cancel_superseded(github, github.pull(ticket.pull))


def _cancel(github: Client, run: Run) -> None:
    workflow_runs.cancel(github, run.id)


def _ask_for_approval(github: Client, event: Changed | Queued, held: Run) -> None:
    if github.twins_of(github.pull(event.pull)):  # a stranger who copies a head may not fail its status
        runner.set_outputs(settled="true")
        return
    # Approval may start this very attempt, which must then count as the later run.
    run = Run(id=held.id, url=held.url.partition("/attempts/")[0], started=held.started - 1)
    _settle(
        github, ticket_for(event, run), lambda: _without_samples(github, event, run) or outcomes.unapproved(event.sha)
    )


def _refuse_bisect(command: Benchmark, job: Job) -> Job:
    if command.bisect:
        raise InputError("bisect needs `perfbot serve`; on your own machine, `perfbot bisect GOOD BAD` does the same")
    return job


def _hand_on(job: Job) -> None:
    runner.set_outputs(
        job=job.model_dump_json(ensure_ascii=True),
        shards=json.dumps([*range(1, job.shards + 1)]),
        runner=job.runner,
        status_sha="" if job.ticket.aside else job.ticket.sha,
    )


def _outcome(github: Client, asked: Job | Changed | Queued, ticket: Ticket, conclusion: str) -> Outcome:
    if conclusion == "cancelled":
        return cancellation(github, ticket)
    uploads = artifacts.download(github, ticket.run.id)
    if uploads.shards:
        job = asked if isinstance(asked, Job) else job_behind(github, asked, ticket.run, uploads.shards[0].plan)
        outcome = conclude(github, job, uploads.shards).with_errors(uploads.errors)
        if conclusion != "success" and outcome.verdict != "error":  # artifacts outlast a re-run
            return outcome.doubted(f"it ended as {conclusion}, so its samples may be those of an earlier attempt")
        return outcome
    if uploads.errors:
        return unmeasured(github, ticket, uploads.errors[0])
    return _without_samples(github, asked, ticket.run) or outcomes.failure(f"it ended as {conclusion}, with no samples")


def _without_samples(github: Client, asked: Job | Changed | Queued, run: Run) -> Outcome | None:
    """The run's own word that there was nothing to measure is not taken: it is planned again."""
    planned = asked if isinstance(asked, Job) else plan_event(github, asked, run)
    return None if isinstance(planned, Job) else planned


def _settle(github: Client, ticket: Ticket, find_outcome: Callable[[], Outcome]) -> None:
    try:
        outcome = find_outcome()
    except Exception as error:
        outcome = outcomes.failure(outcomes.cause_of(error))
    runner.summarise(with_footer(github, outcome.page, ticket))
    try:
        publish(github, ticket, outcome)
    except CommentFailed:
        runner.set_outputs(settled="true")
        raise
    runner.set_outputs(settled="true")
