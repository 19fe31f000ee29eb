"""How a run ended, and the wording of the endings that have no report."""

import errno
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bench_suite.errors import SuiteError
from bot.core.errors import InputError, RunError
from bot.github.acceptance import Finding
from bot.github.api.client import Unmeasured
from bot.github.commits import MergeConflict
from bot.judge.results import Verdict
from bot.report.markdown import render_line
from bot.report.page import Line, Note, Page, Quoted, Table, Tone
from bot.system.environment import scrub

_WAITING = "Not measured: a maintainer has to allow it"
_AGAIN = "`/benchmark` runs it again."
_MAX_CAUSE = 1000

ErrorKind = Literal["suite", "conflict"]  # the errors that are handled apart from the rest


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    page: Page
    findings: Sequence[Finding] = ()
    unmeasured: Unmeasured | None = None
    pulls_ahead: Sequence[int] = ()  # in the merge queue; what was accepted for them is in this report too

    @property
    def is_news(self) -> bool:
        """An ending that a person brought about needs no notification."""
        return self.unmeasured in (None, "conflict")

    def with_errors(self, errors: Sequence[str]) -> "Outcome":
        """Why some shards have no samples."""
        notes = [Note(["A shard failed: ", quoted_cause(error)]) for error in dict.fromkeys(errors)]
        return replace(self, page=replace(self.page, notes=[*notes, *self.page.notes]))

    def doubted(self, cause: str) -> "Outcome":
        """An error. The findings stay, as they must fail the status even where `fail_on` lets errors pass."""
        failed = failure(cause).page
        page = replace(self.page, tone=failed.tone, headline=failed.headline, summary=failed.summary)
        return replace(self, verdict="error", page=page)

    def in_one_line(self) -> str:
        return render_line([self.page.headline, ". ", *self.page.summary])


def _outcome(verdict: Verdict, tone: Tone, headline: str, summary: Line, why: Unmeasured | None = None) -> Outcome:
    return Outcome(verdict, Page(tone, headline, summary, Table([], []), [], [], []), unmeasured=why)


def _interrupted(why: str, advice: str) -> Outcome:
    return _outcome("error", "unsure", f"Not measured: {why}", [advice], "cancelled")


IGNORED = _outcome("ok", "good", "OK to merge: only ignored paths changed", ["`/benchmark` measures it all the same."])
CANCELLED = _interrupted("the run was cancelled", _AGAIN)
CLOSED = _interrupted("the pull request is closed", "Reopen it to have it measured.")
SUPERSEDED = _interrupted("a newer commit was pushed", "That one is measured in its place.")


def waiting(sha: str) -> Outcome:
    summary = [f"It comes from a fork. Once someone with write permission has read it, `/benchmark {sha}` measures it."]
    return _outcome("error", "unsure", _WAITING, summary, "awaiting-approval")


def unapproved(sha: str) -> Outcome:
    summary = [
        "GitHub holds this contributor's workflows until someone with write permission approves them, under the pull"
        f" request's checks. `/benchmark {sha}` measures it too."
    ]
    return _outcome("error", "unsure", _WAITING, summary, "awaiting-approval")


def conflict(base_branch: str) -> Outcome:
    summary: Line = ["Resolve the conflict with ", Quoted(base_branch), " and push, to have it measured."]
    return _outcome("error", "bad", f"Not measured: {MergeConflict()}", summary, "conflict")


def failure(cause: str) -> Outcome:
    return _outcome("error", "bad", "No recommendation: the run failed", [quoted_cause(cause), " ", _AGAIN])


def cause_of(error: Exception) -> str:
    """What may be shown of it. The details of an unforeseen one go to the log."""
    if isinstance(error, InputError | SuiteError | RunError):
        return scrub(str(error))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the machine's disk is full: {error.strerror}"
    print(scrub("".join(traceback.format_exception(error))), file=sys.stderr)
    return f"a fault in the bot: {type(error).__name__}"


def quoted_cause(cause: str) -> Quoted:
    return Quoted(scrub(cause)[:_MAX_CAUSE])
