"""From a run's samples to its outcome. PR code had the chance to write them, so they are checked against GitHub."""

from dataclasses import dataclass, field, replace

from bench_suite.accuracy import tolerance
from bot.core.errors import InputError
from bot.core.plan import ADDED_SUFFIX, Plan
from bot.core.samples import Samples
from bot.github import outcomes
from bot.github.acceptance import findings_of
from bot.github.api.client import Client
from bot.github.api.events import Changed, Queued
from bot.github.command_parser import Benchmark
from bot.github.jobs import Job, ReportTarget, config_at, plan_event, plan_merge, plan_sides
from bot.github.outcomes import Outcome
from bot.judge.added_rows import judge_with_added_rows
from bot.judge.results import GOOD_VERDICTS, Report, SideResult
from bot.report.comparison import comparison_page
from bot.report.page import Page


@dataclass
class ShardResults:
    """What the shards of a run have left."""

    samples: list[Samples] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)  # from those that broke off
    has_conflict: bool = False  # one broke off because the pull request can't be merged


def outcome_of_run(
    github: Client, asked: Job | Changed | Queued, target: ReportTarget, shards: ShardResults, why_empty: str
) -> Outcome:
    """`asked` is the job, or its event if the pull request's own workflow planned it, as that can't be trusted."""
    if shards.samples:
        plan = shards.samples[0].plan  # the judge holds the other shards to the first
        job = asked if isinstance(asked, Job) else _job_behind(github, asked, target, plan)
        _check_plan(github, job, plan)
        outcome = outcome_of_report(job, judge_with_added_rows(shards.samples)).with_errors(shards.errors)
        if target.queued and outcome.verdict not in GOOD_VERDICTS:
            return replace(outcome, pulls_ahead=_pulls_ahead(github, job.base, job.head))
        return outcome
    if shards.has_conflict:
        return outcomes.conflict(github.pull(target.pull).base_branch)
    if shards.errors:
        return outcomes.failure(shards.errors[0])
    # The run's own word that there was nothing to measure is not taken: it is planned again.
    planned = asked if isinstance(asked, Job) else plan_event(github, asked, target.run)
    return outcomes.failure(why_empty) if isinstance(planned, Job) else planned


def outcome_of_cancelled_run(github: Client, target: ReportTarget) -> Outcome:
    pull = github.pull(target.pull)
    if not pull.is_open:
        return outcomes.CLOSED
    return outcomes.CANCELLED if target.queued or target.reply_to or pull.sha == target.sha else outcomes.SUPERSEDED


def outcome_of_report(job: Job, report: Report) -> Outcome:
    if job.alone:
        return _first_outcome(job, report)
    return Outcome(report.verdict, _page(job, report), findings_of(report))


def _job_behind(github: Client, event: Changed | Queued, target: ReportTarget, plan: Plan) -> Job:
    """For samples that come without a trusted job. Only how far the branches had got is taken from them."""
    pull = github.pull(event.pull)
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
    if target.queued:
        job = plan_sides(github, target, commits[0], event.sha, Benchmark())
    else:
        job = plan_merge(github, target, commits, Benchmark())
    if job.alone and config_at(github, f"refs/heads/{pull.target_branch}"):
        raise InputError(f"the samples are from before {pull.target_branch} had perfbot")
    return job


def _check_plan(github: Client, job: Job, plan: Plan) -> None:
    rows = job.suite_rows(github) if not job.target.reply_to else []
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
    if job.target.queued:
        summary.append(" The head includes any entries that are ahead of it in the queue.")
    elif job.merged:
        summary.append(f" The head is `{job.target.sha[:7]}` merged into that base.")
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
    summary = [f"The base has no perfbot config, so `{job.target.sha[:7]}` was measured alone."]
    return Outcome("ok", replace(page, headline="OK to merge: this adds perfbot", summary=summary))


def _pulls_ahead(github: Client, base: str, head: str) -> list[int]:
    """Those whose entries in the merge queue lie between the two commits. Some may have been merged since."""
    parents, waiting = github.first_parents(base, head), {entry.sha: entry.pull for entry in github.merge_queue()}
    pulls, commit = [], parents.get(head)
    while commit in parents:
        pulls.append(waiting.get(commit) or github.merged_pull(commit))
        commit = parents[commit]
    return [pull for pull in dict.fromkeys(pulls) if pull]
