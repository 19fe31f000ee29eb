"""The steps of a pull request's workflows: plan, fetch, measure and report. Only `measure` runs PR code."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bot.actions import runner
from bot.compare.progress import Progress
from bot.core.config import Config
from bot.core.errors import InputError
from bot.github import outcomes
from bot.github.api.client import Client
from bot.github.api.events import Changed, Commented, Queued, read_event
from bot.github.command_handlers import handle_command
from bot.github.command_parser import Benchmark
from bot.github.commits import MergeConflict, fetch, fetch_lfs, git_credentials, with_merges
from bot.github.jobs import JOB_JSON, Attempt, Job, ReportTarget, config_at, plan_event, target_for
from bot.github.outcomes import Outcome
from bot.github.publishing import CommentFailed, announce, publish, with_footer
from bot.github.results import outcome_of_cancelled_run, outcome_of_report, outcome_of_run
from bot.judge.added_rows import judge_with_added_rows
from bot.system.environment import scrub
from bot.system.files import write_samples
from bot.system.git import Git


def plan() -> None:
    github, name = runner.connect(), runner.setting("GITHUB_EVENT_NAME")
    if name == "push":
        runner.set_outputs(runner=(config_at(github, runner.setting("GITHUB_SHA")) or Config()).runner)
        return
    event = read_event(name, runner.payload())
    if isinstance(event, Commented):
        cancel = partial(runner.cancel, github)
        if job := handle_command(github, event, runner.this_run(event.created.timestamp()), cancel, _refuse_bisect):
            _hand_on(job)  # first, so that whatever happens next, the report job settles the status
            announce(github, job.target, cancel, asked=True)
    elif event:  # its token may be read-only, so the report workflow speaks for this run
        planned = plan_event(github, event, runner.this_run(time.time()))
        if isinstance(planned, Job):
            _hand_on(planned)
        else:
            runner.summarise(planned.page)


def fetch_commits(repository: Path) -> None:
    job, url, token = runner.given_job(), runner.repository_url(), runner.setting("GITHUB_TOKEN")
    fetch(job.commits, url, token, repository)
    with git_credentials(url, token) as credentials:
        fetch_lfs(Git(repository), credentials, job.commits)


def measure(repository: Path, shard: int, out: Path, progress: Progress) -> None:
    from bot.compare import pipeline  # slow to import, and of no use to the other steps

    job = runner.given_job()
    out.mkdir(parents=True, exist_ok=True)
    try:
        samples = pipeline.measure(with_merges(job.request(shard, repository)), progress)
    except Exception as error:
        file = out / (runner.CONFLICT_FILE if isinstance(error, MergeConflict) else runner.ERROR_FILE)
        file.write_text(scrub(str(error) or type(error).__name__), encoding="utf-8", errors="replace")
        raise
    write_samples(samples, out / runner.SAMPLES_FILE)
    # The pull request that adds the workflows gets only this, as the one that reports isn't on the default branch yet.
    runner.summarise(outcome_of_report(job, judge_with_added_rows([samples], one_shard=True)).page)


def report() -> None:
    github = runner.connect()
    if runner.setting("GITHUB_EVENT_NAME") == "issue_comment":
        job, conclusion = runner.given_job(), runner.setting("PERFBOT_CONCLUSION")
        _settle(github, job.target, partial(_outcome, github, job, job.target, conclusion))
        return
    measured = runner.read_workflow_run(runner.payload())
    if not (event := runner.event_behind(github, measured)):
        runner.set_outputs(settled="true")
        return
    run = runner.workflow_run(measured.id, measured.run_attempt, measured.run_started_at.timestamp())
    target = target_for(event, run)
    if measured.conclusion == "action_required":
        _ask_for_approval(github, event, run)
    elif measured.conclusion:
        _settle(github, target, partial(_outcome, github, event, target, measured.conclusion))
    else:
        announce(github, target, partial(runner.cancel, github))
        if not target.queued:
            runner.cancel_superseded(github, github.pull(target.pull))


def _ask_for_approval(github: Client, event: Changed | Queued, held: Attempt) -> None:
    if github.pulls_with_head_of(github.pull(event.pull)):  # a stranger who copies a head may not fail its status
        runner.set_outputs(settled="true")
        return
    # Approval may start this very attempt, which must then count as the later run.
    run = Attempt(id=held.id, url=held.url.partition("/attempts/")[0], started=held.started - 1)

    def find_outcome() -> Outcome:
        planned = plan_event(github, event, run)
        return outcomes.unapproved(event.sha) if isinstance(planned, Job) else planned

    _settle(github, target_for(event, run), find_outcome)


def _refuse_bisect(_: Benchmark, job: Job) -> Job:
    if job.bisect:
        raise InputError("bisect needs `perfbot serve`; on your own machine, `perfbot bisect GOOD BAD` does the same")
    return job


def _hand_on(job: Job) -> None:
    runner.set_outputs(
        job=JOB_JSON.dump_json(job, ensure_ascii=True).decode(),
        shards=json.dumps([*range(1, job.shards + 1)]),
        runner=job.runner,
        status_sha="" if job.target.reply_to else job.target.sha,
    )


def _outcome(github: Client, asked: Job | Changed | Queued, target: ReportTarget, conclusion: str) -> Outcome:
    if conclusion == "cancelled":
        return outcome_of_cancelled_run(github, target)
    shards = runner.download_samples(github, target.run.id)
    outcome = outcome_of_run(github, asked, target, shards, f"it ended as {conclusion}, with no samples")
    if shards.samples and conclusion != "success" and outcome.verdict != "error":  # artifacts outlast a re-run
        return outcome.doubted(f"it ended as {conclusion}, so its samples may be those of an earlier attempt")
    return outcome


def _settle(github: Client, target: ReportTarget, find_outcome: Callable[[], Outcome]) -> None:
    try:
        outcome = find_outcome()
    except Exception as error:
        outcome = outcomes.failure(outcomes.cause_of(error))
    runner.summarise(with_footer(github, outcome.page, target))
    refusal = None
    try:
        publish(github, target, outcome)
    except CommentFailed as error:  # the status is set, unlike after any other error
        refusal = error
    runner.set_outputs(settled="true")
    if refusal:
        raise refusal
