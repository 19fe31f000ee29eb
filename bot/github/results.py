"""From a run's samples to its outcome. PR code had the chance to write them, so they are checked against GitHub."""

from collections.abc import Sequence
from dataclasses import replace

from bench_suite.accuracy import tolerance
from bot.core.errors import InputError
from bot.core.plan import ADDED_SUFFIX, Plan
from bot.core.samples import Samples
from bot.github import outcomes
from bot.github.acceptance import findings_of
from bot.github.api.client import Client
from bot.github.api.events import Changed, Queued
from bot.github.base_config import config_at, rows_at
from bot.github.command_parser import Benchmark
from bot.github.job_selection import plan_merge, plan_sides, ticket_for
from bot.github.jobs import Job, Run, Ticket
from bot.github.merges import CONFLICT, pulls_ahead
from bot.github.outcomes import Outcome
from bot.judge.added_rows import judge_with_added_rows
from bot.judge.results import Report, SideResult
from bot.report.comparison import comparison_page
from bot.report.page import Page


def job_behind(github: Client, event: Changed | Queued, run: Run, plan: Plan) -> Job:
    """For samples that come without a trusted job. Only how far the branches had got is taken from them."""
    pull, ticket = github.pull(event.pull), ticket_for(event, run)
    if isinstance(event, Queued):
        branches, commits = [pull.target_branch], [plan.base.commit or "", plan.head.commit or ""]
    else:
        branches, commits = pull.branches_under, plan.merged
    is_of_event = commits[len(branches) :] == [event.sha] and all(
        commit and github.is_ancestor(commit, f"refs/heads/{branch}")
        for commit, branch in zip(commits, branches, strict=False)
    )
    if not is_of_event:
        raise InputError(f"the samples are not of {event.sha[:7]} merged into {pull.base_branch}")
    if ticket.queued:
        job = plan_sides(github, ticket, commits[0], event.sha, Benchmark())
    else:
        job = plan_merge(github, ticket, commits, Benchmark())
    if job.alone and config_at(github, f"refs/heads/{pull.target_branch}"):
        raise InputError(f"the samples are from before {pull.target_branch} had perfbot")
    return job


def conclude(github: Client, job: Job, shards: Sequence[Samples]) -> Outcome:
    _check_plan(github, job, shards[0].plan)  # the judge holds the other shards to the first
    outcome = outcome_of(job, judge_with_added_rows(shards))
    if job.ticket.queued and outcome.verdict not in ("ok", "improvement"):
        return replace(outcome, pulls_ahead=pulls_ahead(github, job.base, job.head))
    return outcome


def unmeasured(github: Client, ticket: Ticket, cause: str) -> Outcome:
    """Of a run whose shards all broke off."""
    return outcomes.conflict(github.pull(ticket.pull).base_branch) if cause == CONFLICT else outcomes.failure(cause)


def outcome_of(job: Job, report: Report) -> Outcome:
    if job.alone:
        return _first_outcome(job, report)
    return Outcome(report.verdict, _page(job, report), findings_of(report))


def cancellation(github: Client, ticket: Ticket) -> Outcome:
    pull = github.pull(ticket.pull)
    if not pull.is_open:
        return outcomes.CLOSED
    return outcomes.CANCELLED if ticket.queued or ticket.aside or pull.sha == ticket.sha else outcomes.SUPERSEDED


def _check_plan(github: Client, job: Job, plan: Plan) -> None:
    rows = rows_at(github, job.exam, job.suite, job.suite) if not job.ticket.aside else []
    planned = {row.name: row.tolerance for row in plan.rows if not row.name.endswith(ADDED_SUFFIX)}
    # A merge is known here only by what went into it.
    has_base = job.is_stacked or plan.base.commit == job.base
    has_head = plan.head.commit == job.head or (job.merged and plan.head.commit != plan.base.commit)
    agreements = {
        "commits": plan.merged == job.merged and has_base and has_head and not plan.head.edited,
        "suite": plan.suite == job.suite,
        "resolution": plan.resolution <= job.resolution and plan.goal == "verdict",
        "options": (plan.base.overrides, plan.head.overrides) == (job.base_options, job.head_options),
        "rows or tolerances": not rows or planned == {row.name: tolerance(row) for row in rows},
    }
    if differing := [what for what, agrees in agreements.items() if not agrees]:
        raise InputError(f"the samples are not of the run that was asked for: they have other {', '.join(differing)}")


def _page(job: Job, report: Report) -> Page:
    page = comparison_page(report)
    summary = list(page.summary)
    if job.is_stacked:
        summary.append(f" The base is the layer below, `{job.merged[1][:7]}`, merged into `{job.base[:7]}`.")
    if job.ticket.queued:
        summary.append(" The head includes any entries that are ahead of it in the queue.")
    elif job.merged:
        summary.append(f" The head is `{job.ticket.sha[:7]}` merged into that base.")
    if any(row.name.endswith(ADDED_SUFFIX) for row in report.rows):
        summary.append(f" Rows marked{ADDED_SUFFIX} are added or edited by this pull request.")
    return replace(page, summary=summary)


def _first_outcome(job: Job, report: Report) -> Outcome:
    """It passes if the set-up works. What the compiler already gets wrong is not this pull request's doing."""
    problems = [problem for problem in report.problems if problem.kind != "nothing-compared"]
    rows = [row.model_copy(update={"base": SideResult()}) for row in report.rows]
    if problems or not any(row.head.rate for row in rows):
        failed = report.model_copy(update={"rows": rows, "problems": problems or report.problems})
        page = _page(job, failed)
        return Outcome("error", page if problems else replace(page, headline="No recommendation: no row ran"))
    page = _page(job, report.model_copy(update={"rows": rows, "problems": [], "verdict": "ok"}))
    summary = [f"The base has no perfbot config, so `{job.ticket.sha[:7]}` was measured alone."]
    return Outcome("ok", replace(page, headline="OK to merge: this adds perfbot", summary=summary))
