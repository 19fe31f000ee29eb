"""Telling a pull request that a run has started, and how it ended. Each call is safe to repeat."""

import re
from dataclasses import replace

from bot.github import comments, status
from bot.github.acceptance import compounded
from bot.github.api.client import Client, Pull
from bot.github.api.retries import GitHubError
from bot.github.comments import REPLY, REPORT, RUNNING, CommentState, Thread, encode, write_report
from bot.github.jobs import CancelRun, ReportTarget
from bot.github.outcomes import Outcome
from bot.github.status import StatusDecision, decide_status, may_replace
from bot.judge.results import GOOD_VERDICTS
from bot.report.markdown import truncated_markdown
from bot.report.page import MARKS, Page

_MAX_MEMORY_BYTES = 20_000
_ROOM = comments.MAX_BYTES - comments.MAX_BANNER_BYTES  # for a report and its memory


class CommentFailed(GitHubError):
    """The status was set all the same."""


def announce(github: Client, target: ReportTarget, cancel: CancelRun, *, asked: bool = False) -> None:
    """Runs that this one makes pointless are cancelled. Only a run that was `asked` for is worth a new comment."""
    measuring = f"⏳ [Measuring]({target.run.url}) `{target.sha[:7]}`"
    if target.reply_to:
        text = f"{measuring}. {_non_gating_note(target)}"
        Thread(github, target.pull).write(
            f"{RUNNING}{target.reply_to}", text, CommentState(target=target, unmeasured=None)
        )
        return
    older = [status.pending_run(github, target.sha)]
    status.set_status(github, target, StatusDecision("pending", "Measuring"))
    if target.queued:
        return
    if older[0] and github.pulls_with_head_of(github.pull(target.pull)):  # the status may be another pull request's
        older = []
    thread = Thread(github, target.pull)
    last = thread.recall(REPORT, CommentState)
    if (last or asked) and may_replace(last.target.run if last else None, target.run, pending=True):
        older.append(last.target.run if last and not last.verdict else None)
        banner = f"{measuring}. Anything below is from an earlier run." if last else f"{measuring}."
        write_report(
            thread, CommentState(target=target, unmeasured=None, notified=last.notified if last else None), banner
        )
    for run in {run for run in older if run and target.run.is_newer_than(run) and run.id != target.run.id}:
        cancel(run)


def publish(github: Client, target: ReportTarget, outcome: Outcome) -> None:
    page = with_footer(github, outcome.page, target)
    if target.reply_to:  # a new comment, as an edit would notify nobody
        thread = Thread(github, target.pull)
        thread.write(f"{REPLY}{target.reply_to}", f"> {_non_gating_note(target)}\n\n{truncated_markdown(page, _ROOM)}")
        thread.remove(f"{RUNNING}{target.reply_to}")
        return
    state = CommentState(
        target=target,
        verdict=outcome.verdict,
        headline=page.headline,
        unmeasured=outcome.unmeasured,
        findings=[*outcome.findings],
    )
    pull, decision = None, StatusDecision("error", "The bot failed to report: see the log")
    try:
        pull = github.pull(target.pull)
        fail_on, thread = status.failing_verdicts(github, pull), Thread(github, target.pull)
        threads = [*(Thread(github, number) for number in outcome.pulls_ahead if number != target.pull), thread]
        decision = decide_status(state, fail_on, compounded([comments.acceptances(each) for each in threads]))
        if not target.queued:
            _update_report(thread, pull, state, decision, replace(outcome, page=page))
        elif decision.state != "success" and outcome.is_news:
            thread.write(f"queue-{target.sha}", "> This is from the merge queue.\n\n" + truncated_markdown(page, _ROOM))
    except GitHubError as error:
        raise CommentFailed(str(error), error.status) from error
    finally:
        status.set_final_status(github, pull, target, decision, truncated_markdown(page, _ROOM))


def with_footer(github: Client, page: Page, target: ReportTarget) -> Page:
    links = f"[{github.run_link}]({target.run.url}) for `{target.sha[:7]}`. `/benchmark help` lists the commands."
    return replace(page, footer=[*page.footer, " " if page.footer else "", links])


def _non_gating_note(target: ReportTarget) -> str:
    return f"[This command](#issuecomment-{target.reply_to}) is not the configured run, so it leaves the status alone."


def _update_report(thread: Thread, pull: Pull, state: CommentState, decision: StatusDecision, outcome: Outcome) -> None:
    run, last = state.target.run, thread.recall(REPORT, CommentState)
    is_current = pull.is_open and pull.sha == state.target.sha
    # A run that is out of date only clears away its own "Measuring".
    owner = last.target.run if last else None
    if not (may_replace(owner, run, pending=False) if is_current else owner and owner.url == run.url):
        return
    notified = last.notified if last else None
    if outcome.verdict in GOOD_VERDICTS or decision.accepted:
        notified = None
    elif is_current and outcome.is_news and notified not in (outcome.verdict, "regression"):
        notified = outcome.verdict
        if comment := thread.comment(REPORT):  # or else posting the report is the notification
            author = f"@{pull.author}: " if re.fullmatch(r"[\w-]+", pull.author, re.A) else ""
            news = f"{MARKS[outcome.page.tone]} {author}{state.headline}, at `{pull.sha[:7]}`."
            thread.write(f"alert-{run.id}-{run.started}", f"{news} See [the report]({comment.url}).")
    state = state.model_copy(update={"notified": notified})
    if len(encode(state)) > _MAX_MEMORY_BYTES:
        state = state.model_copy(update={"findings": None})
    banner = (
        comments.acceptance_banner(decision.accepted)
        if pull.sha == state.target.sha
        else "This is about an earlier commit."
    )
    write_report(thread, state, banner, truncated_markdown(outcome.page, _ROOM - len(encode(state))))
