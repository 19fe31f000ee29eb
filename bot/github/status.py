"""How the commit status is chosen and set.

`decide_status` turns a verdict, the base's `fail_on` and the acceptances into a state. A status belongs to a commit, so
`set_final_status` lets it pass only if every pull request with that head passes. `set_status` then makes sure that an
older run never overwrites a newer one.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from bench_suite.errors import SuiteError
from bot.core.config import Config
from bot.github.acceptance import Acceptance, accepted_by
from bot.github.api.client import Client, Pull, Status, Unmeasured
from bot.github.api.retries import GitHubError
from bot.github.comments import REPORT, CommentState, Thread, acceptances
from bot.github.jobs import Attempt, ReportTarget, config_at
from bot.judge.results import GOOD_VERDICTS, Verdict

_MAX_DESCRIPTION = 140


@dataclass(frozen=True)
class StatusDecision:
    state: Literal["pending", "success", "failure", "error"]
    description: str
    accepted: Sequence[Acceptance] = ()  # those that made it pass
    unmeasured: Unmeasured | None = None


def failing_verdicts(github: Client, pull: Pull) -> Collection[Verdict]:
    """As the target branch has them now. A config that can't be read loosens nothing."""
    try:
        return (config_at(github, f"refs/heads/{pull.target_branch}") or Config()).fail_on
    except SuiteError:
        return Config().fail_on


def decide_status(state: CommentState, fail_on: Collection[Verdict], given: Sequence[Acceptance]) -> StatusDecision:
    # To let failed runs pass is not to let anyone pass unmeasured, as by cancelling a run or closing and reopening.
    if state.verdict == "error" and ("error" in fail_on or (fail_on and state.unmeasured)):
        return StatusDecision("error", state.headline, unmeasured=state.unmeasured)
    failing = [finding for finding in state.findings or [] if finding.verdict in fail_on]
    accepted = accepted_by(failing, given)
    # Without a finding to match an acceptance to, the verdict alone decides.
    if accepted is None or (state.verdict in fail_on and all(each.verdict != state.verdict for each in failing)):
        return StatusDecision("failure", state.headline)
    if accepted:
        return StatusDecision("success", f"Accepted by {accepted[-1].who}. {state.headline}", accepted)
    excuse = "" if state.verdict in GOOD_VERDICTS else "Allowed by fail_on. "
    return StatusDecision("success", excuse + state.headline)


def set_final_status(
    github: Client, pull: Pull | None, target: ReportTarget, decision: StatusDecision, report: str = ""
) -> None:
    """Call it once the report is written, so that of two runs that end together, one sees the other."""
    try:
        if pull and pull.sha == target.sha:
            target, decision = _with_same_head(github, pull, target, decision)
    except GitHubError as error:
        if decision.state == "success":
            decision = StatusDecision("error", f"Can't tell if another pull request has this head. {error}")
    set_status(github, target, decision, report)


def _with_same_head(
    github: Client, pull: Pull, target: ReportTarget, decision: StatusDecision
) -> tuple[ReportTarget, StatusDecision]:
    """The run that holds the status, and the decision once the other pull requests with this head have had a say."""
    holder, numbers = target, github.pulls_with_head_of(pull)
    own = Thread(github, target.pull).recall(REPORT, CommentState) if numbers else None
    for number in numbers:
        thread = Thread(github, number)
        other = thread.recall(REPORT, CommentState)
        if not other or not other.verdict or other.target.sha != target.sha or other.unmeasured == "awaiting-approval":
            continue
        if own and own.target.run == target.run and other.target.run.is_newer_than(holder.run):
            holder = other.target  # a newer run makes only its own pull request's older runs out of date
        theirs = decide_status(other, failing_verdicts(github, github.pull(number)), acceptances(thread))
        if decision.state == "success" and theirs.state != "success":
            decision = StatusDecision(theirs.state, f"#{number} has the same head. {theirs.description}")
    return holder, decision


def set_status(github: Client, target: ReportTarget, decision: StatusDecision, report: str = "") -> None:
    current, run = github.status(target.sha), target.run
    if current and not may_replace(Attempt.from_link(current.url), run, pending=decision.state == "pending"):
        return
    description = decision.description[:_MAX_DESCRIPTION]
    status = Status(decision.state, description, run.link, report, target.pull, decision.unmeasured)
    if status != current:
        github.set_status(target.sha, status)


def pending_run(github: Client, sha: str) -> Attempt | None:
    current = github.status(sha)
    return Attempt.from_link(current.url) if current and current.state == "pending" else None


def may_replace(owner: Attempt | None, run: Attempt, *, pending: bool) -> bool:
    """Events come in any order, so word of a run's start may follow its result."""
    return not owner or not (owner.is_newer_than(run) or (pending and owner.url == run.url))
