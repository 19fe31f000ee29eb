"""Carrying out `/benchmark`, and its `help`, `cancel` and `accept`. Each call is safe to repeat."""

from collections.abc import Callable, Iterator
from importlib.resources import files

from bench_suite.errors import SuiteError
from bot.core.errors import InputError
from bot.github import comments, outcomes
from bot.github.acceptance import Acceptance, Finding
from bot.github.api.client import Client
from bot.github.api.events import Commented
from bot.github.command_parser import Accept, Benchmark, Cancel, Help, find_commands, parse_command
from bot.github.comments import ACCEPTED, REPLY, REPORT, RUNNING, CommentState, Thread, write_report
from bot.github.jobs import Attempt, CancelRun, Job, ReportTarget, plan_command
from bot.github.publishing import publish
from bot.github.status import decide_status, failing_verdicts, pending_run, set_final_status
from bot.report import figures
from bot.report.markdown import render_line
from bot.report.notes import COST_TITLES
from bot.report.page import Line, Quoted, listing, name

_MOST_LISTED = 50

Admit = Callable[[Benchmark, Job], Job]


def handle_command(github: Client, event: Commented, run: Attempt, cancel: CancelRun, admit: Admit) -> Job | None:
    """A job, if the comment asks for one and `admit` raises no InputError. The caller announces it."""
    if not (lines := find_commands(event.body)):
        return None
    if not github.may_write(event.author):
        github.react(event.pull, event.comment_id, "-1")
        refusal = render_line([Quoted(event.author), " can't use `/benchmark`: it needs write permission."])
        Thread(github, event.pull).write(f"refused-{event.author}", refusal)  # once a person, so nobody can flood
        return None
    github.react(event.pull, event.comment_id, "eyes")
    try:
        match command := parse_command(lines):
            case Help():
                _reply(github, event, _help())
            case Cancel():
                _reply(github, event, _cancel(github, event, cancel))
            case Accept(reason):
                _accept(github, event, reason)
            case Benchmark():
                planned = plan_command(github, event, command, run)
                if isinstance(planned, Job):
                    return admit(command, planned)
                _reply(github, event, planned.in_one_line())
    except (InputError, SuiteError) as mistake:
        text = render_line(["Nothing was done: ", outcomes.quoted_cause(str(mistake))])
        _reply(github, event, f"{text}\n\n<details><summary>Commands</summary>\n\n{_help()}\n</details>")
    except Exception as error:
        cause = outcomes.quoted_cause(str(error))
        _reply(github, event, render_line([f"The command [failed]({run.url}): ", cause]))
        raise
    return None


def _cancel(github: Client, event: Commented, cancel: CancelRun) -> str:
    """Stops the earlier runs that the bot's comments and a pending status name, and gives the reply.

    `cancel` is the host's own way to stop one. Actions cancels the workflow run. The service marks its run as stopped,
    and its monitor then takes the run's work off the queue.
    """
    thread, sha = Thread(github, event.pull), github.pull(event.pull).sha
    states = (thread.recall(key, CommentState) for key in (REPORT, *thread.keys(RUNNING)))
    targets = {each.target.run.url: each.target for each in states if each and not each.verdict}
    if run := pending_run(github, sha):
        targets[run.url] = ReportTarget(run=run, pull=event.pull, sha=sha)
    earlier = [target for target in targets.values() if target.run.started <= event.created.timestamp()]
    for target in earlier:
        cancel(target.run)
        publish(github, target, outcomes.CANCELLED)  # now, in case the run is lost and never reports
    return f"Cancelled {figures.counted(len(earlier), 'run')}." if earlier else "Nothing is running."


def _accept(github: Client, event: Commented, reason: str) -> None:
    thread, pull = Thread(github, event.pull), github.pull(event.pull)
    key, fail_on = f"{ACCEPTED}{event.comment_id}", failing_verdicts(github, pull)
    state, report = thread.recall(REPORT, CommentState), thread.comment(REPORT)
    if not state or not report or not state.verdict or state.target.sha != pull.sha:
        raise InputError(f"there is no report of {pull.sha[:7]} to accept yet")
    if not thread.comment(key):
        if report.updated > event.created:
            raise InputError("the report changed after you asked; read it and accept again")
        if state.verdict == "error":
            raise InputError("a run that failed can't be accepted; /benchmark runs it again")
        if state.findings is None:
            raise InputError("the report has too many findings to record")
        if not (shown := [finding for finding in state.findings if finding.verdict != "ok"]):
            raise InputError("the report has nothing to accept")
        record: Line = [
            *("✅ ", Quoted(event.author), f" accepted, at `{pull.sha[:7]}`: "),
            *listing(_amounts(shown), _MOST_LISTED),
            *(". Reason: ", Quoted(reason), ". This holds for later pushes, unless something gets worse."),
        ]
        thread.write(key, render_line(record), Acceptance(who=event.author, why=reason, findings=state.findings))
    decision = decide_status(state, fail_on, comments.acceptances(thread))
    set_final_status(github, pull, state.target, decision)
    write_report(thread, state, comments.acceptance_banner(decision.accepted))


def _amounts(findings: list[Finding]) -> Iterator[Line]:
    for finding in sorted(findings, key=lambda finding: (not finding.row, -finding.amount)):
        change = figures.percent(-finding.amount)
        words: dict[str, str] = {
            **{cost: f" {title.lower()} ×{finding.amount:.2f}" for cost, title in COST_TITLES.items()},
            "slower": f" {change}",
            "mean": f"the geometric mean {change}",
            "inconclusive": f" inconclusive ({change} at worst)",
            "failed": " failing",
            "broken": f" off by {figures.error(max(finding.amount, 0), 2)}",
        }
        yield [name(finding.row) if finding.row else "", words[finding.kind]]


def _reply(github: Client, event: Commented, text: str) -> None:
    Thread(github, event.pull).write(f"{REPLY}{event.comment_id}", text)


def _help() -> str:
    return files("templates").joinpath("commands.md").read_text(encoding="utf-8")
