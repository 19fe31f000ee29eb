"""Where a pull request stands: what its comment remembers, and the status that follows from that."""

from collections.abc import Collection
from dataclasses import dataclass

from bench_suite.errors import SuiteError
from bot.core.config import Config
from bot.core.plan import Record
from bot.github.acceptance import Acceptance, Finding, accepted_by
from bot.github.api.client import Client, Pull
from bot.github.base_config import config_at
from bot.github.comments import Thread
from bot.github.jobs import Ticket
from bot.github.outcomes import NOT_MEASURED
from bot.judge.results import Verdict
from bot.report.markdown import render_line
from bot.report.page import Line, Quoted, listing

# The keys of the bot's comments. All but the first end in the id of the comment that asked.
REPORT = "report"
REPLY = "reply-"
ACCEPTED = "accepted-"
RUNNING = "running-"
MAX_BANNER_BYTES = 3000
_REASON_IN_BANNER = 150


class Standing(Record):
    ticket: Ticket
    verdict: Verdict | None = None  # None while the run lasts
    headline: str = ""
    findings: list[Finding] | None = None  # None if they are too many to store
    notified: Verdict | None = None  # the bad verdict that people have been told of


@dataclass(frozen=True)
class Ruling:
    state: str
    description: str
    accepted: list[Acceptance]


def failing_verdicts(github: Client, pull: Pull) -> Collection[Verdict]:
    """As the target branch has them now. A config that can't be read loosens nothing."""
    try:
        return (config_at(github, f"refs/heads/{pull.target_branch}") or Config()).fail_on
    except SuiteError:
        return Config().fail_on


def acceptances(thread: Thread) -> list[Acceptance]:
    return [found for key in thread.keys(ACCEPTED) if (found := thread.recall(key, Acceptance))]


def rule(standing: Standing, fail_on: Collection[Verdict], given: list[Acceptance]) -> Ruling:
    # To let failed runs pass is not to let anyone pass unmeasured, as by cancelling a run or closing and reopening.
    if standing.verdict == "error" and ("error" in fail_on or (fail_on and standing.headline.startswith(NOT_MEASURED))):
        return Ruling("error", standing.headline, [])
    failing = [finding for finding in standing.findings or [] if finding.verdict in fail_on]
    accepted = accepted_by(failing, given)
    # Without a finding to match an acceptance to, the verdict alone decides.
    if accepted is None or (standing.verdict in fail_on and all(each.verdict != standing.verdict for each in failing)):
        return Ruling("failure", standing.headline, [])
    if accepted:
        return Ruling("success", f"Accepted by {accepted[-1].who}. {standing.headline}", accepted)
    excuse = "" if standing.verdict in ("ok", "improvement") else "Allowed by fail_on. "
    return Ruling("success", excuse + standing.headline, [])


def acceptance_banner(ruling: Ruling) -> str:
    reasons: list[Line] = [
        [Quoted(each.who), " (", Quoted(each.why[:_REASON_IN_BANNER]), ")"] for each in ruling.accepted[::-1]
    ]
    return render_line(["✅ **The status passes:** accepted by ", *listing(reasons, 3), "."]) if ruling.accepted else ""


def write_report(thread: Thread, standing: Standing, banner: str, report: str | None = None) -> None:
    """The banner is one line, so that it can be changed while the report under it is kept."""
    report = thread.text(REPORT).partition("\n")[2].lstrip() if report is None else report
    thread.write(REPORT, f"{'> ' + banner if banner else ''}\n\n{report}", standing)
