"""From hand-made samples to the status and the comment."""

import json
import random

import pytest

from bot.core.samples import Failure
from bot.github.acceptance import Acceptance, findings_of
from bot.github.comments import CommentState
from bot.github.jobs import Attempt, Job, ReportTarget
from bot.github.results import outcome_of_report
from bot.github.status import decide_status
from bot.judge.added_rows import judge_with_added_rows
from bot.report.comparison import comparison_page
from bot.report.markdown import truncated_markdown
from tests.bot.github.project import HARMLESS
from tests.bot.github.test_trust import Rendered, edited, rewrite_upload
from tests.bot.made_samples import CRASH, plan, row, samples

ALL = ["regression", "inconclusive", "error"]
TARGET = ReportTarget(run=Attempt(id=1, url="http://127.0.0.1/run", started=0), pull=1, sha="a" * 40)
FINE, SLOW, UNSURE = row("fine"), row("a", -0.07), row("a", noise=0.1)
WRONG, BASE_FAILS = row("a", head={"error": 0.01}), {"base": CRASH}


def report(*rows):
    return judge_with_added_rows([samples(*rows)])


def state(rows, fail_on=ALL, accepted=()):
    judged = report(*rows)
    given = [Acceptance(who="m", why="w", findings=findings_of(report(*accepted)))] if accepted else []
    return decide_status(
        CommentState(target=TARGET, verdict=judged.verdict, unmeasured=None, findings=findings_of(judged)),
        fail_on,
        given,
    ).state


@pytest.mark.parametrize(
    ("rows", "by_default", "regression_only"),
    [
        ([FINE], "success", "success"),
        ([row("a", 0.1)], "success", "success"),
        ([UNSURE], "failure", "success"),
        ([SLOW], "failure", "failure"),
        ([row(name, -0.014) for name in "abcd"], "failure", "failure"),
        ([row("a", failures=BASE_FAILS)], "error", "success"),
        ([SLOW, FINE, row("lost", launches=0)], "error", "failure"),
    ],
)
def test_fail_on(rows, by_default, regression_only):
    assert [state(rows, fail_on) for fail_on in (ALL, ["regression"], [])] == [by_default, regression_only, "success"]


def test_a_fork_that_waits_passes_only_if_nothing_can_fail():
    waiting = CommentState(target=TARGET, verdict="error", unmeasured="awaiting-approval")
    assert [decide_status(waiting, fail_on, []).state for fail_on in (ALL, ["regression"], [])] == [
        "error",
        "error",
        "success",
    ]


@pytest.mark.parametrize(
    ("headline", "unmeasured"),
    [
        ("Not measured: a maintainer has to allow it", "awaiting-approval"),
        ("Not measured: the run was cancelled", "cancelled"),
        ("Not measured: the pull request is closed", "cancelled"),
        ("Not measured: a newer commit was pushed", "cancelled"),
        ("Not measured: the pull request has a merge conflict", "conflict"),
        ("No recommendation: the run failed", None),
    ],
)
def test_only_a_comment_of_an_earlier_release_is_understood_by_its_headline(headline, unmeasured):
    stored = {"ticket": {"run": dict(TARGET.run), "pull": 1, "sha": TARGET.sha, "aside": 7}, "verdict": "error"}
    old = CommentState.model_validate_json(json.dumps(stored | {"headline": headline}))
    assert (old.unmeasured, old.target.reply_to) == (unmeasured, 7)
    assert decide_status(old, ["regression"], []).state == ("error" if unmeasured else "success")

    new = old.model_copy(update={"unmeasured": None}).model_dump_json(exclude_defaults=True)
    assert json.loads(new) == stored | {"headline": headline, "unmeasured": None}
    assert CommentState.model_validate_json(new).unmeasured is None


@pytest.mark.parametrize(
    ("accepted", "later", "expected"),
    [
        ([SLOW], [row("a", -0.08)], "success"),
        ([SLOW], [row("a", -0.03)], "success"),
        ([SLOW], [row("a", -0.09)], "failure"),
        ([row("a", -0.3, noise=0.04)], [row("a", -0.325)], "failure"),
        ([SLOW], [UNSURE], "failure"),
        ([SLOW], [WRONG], "failure"),
        ([SLOW, row("b")], [SLOW, row("b", -0.04)], "failure"),
        ([SLOW, *map(row, "bcde")], [SLOW, *(row(name, -0.014) for name in "bcde")], "failure"),
        ([SLOW], [row("a", -0.07, head={"peak_bytes": 12 * 2**26}, recompiled=True)], "failure"),
        (
            [row("a", head={"peak_bytes": 12 * 2**26}, recompiled=True)],
            [row("a", head={"peak_bytes": 13 * 2**26}, recompiled=True)],
            "success",
        ),
        (
            [row("a", head={"peak_bytes": 12 * 2**26}, recompiled=True)],
            [row("a", head={"peak_bytes": 16 * 2**26}, recompiled=True)],
            "failure",
        ),
        ([UNSURE], [UNSURE], "success"),
        ([UNSURE], [SLOW], "failure"),
        ([WRONG], [row("a", head={"error": 0.012})], "success"),
        ([WRONG], [row("a", head={"error": 0.05})], "failure"),
        ([WRONG, FINE], [row("a", failures={"head": CRASH}), FINE], "failure"),
    ],
)
def test_an_acceptance_holds_unless_something_gets_worse(accepted, later, expected):
    assert state(later, accepted=accepted) == expected


@pytest.mark.parametrize(
    ("rows", "verdict"),
    [
        ([FINE, row("a (PR)", -0.07)], "regression"),
        ([FINE, row("a (PR)", noise=0.1)], "inconclusive"),
        ([FINE, row("a (PR)", base={"error": 0.01}, head={"error": 0.01})], "regression"),
        ([FINE, row("a (PR)", failures=BASE_FAILS)], "ok"),
        ([WRONG, row("a (PR)", 0.5)], "regression"),
        ([*(row(name, -0.014) for name in "abcd"), row("e (PR)", 0.5)], "regression"),
        ([row("a", failures=BASE_FAILS), row("b (PR)")], "error"),
    ],
)
def test_added_rows_can_fail_it_and_cannot_clear_it(rows, verdict):
    assert report(*rows).verdict == verdict


def test_the_first_pull_request_fails_only_if_nothing_runs():
    settings = {"suite": "quick", "models": [], "resolution": 0.03, "base_options": {}, "head_options": {}}
    job = Job(target=TARGET, base="b" * 40, head="c" * 40, alone=True, shards=1, runner="x", **settings)

    assert outcome_of_report(job, report(row("a", head={"error": 0.01}, failures=BASE_FAILS))).verdict == "ok"
    failed = outcome_of_report(job, report(row("a", failures=BASE_FAILS | {"head": CRASH})))
    assert (failed.verdict, "Segmentation fault" in truncated_markdown(failed.page, 10_000)) == ("error", True)


def test_500_rows_fit_keep_the_worst_and_can_be_accepted(project):
    names = [f"{random.Random(index).randbytes(10).hex()}_{'long_' * 7}{index} (PR)" for index in range(500)]
    made = [row(name, -0.5 - index / 1100) for index, name in enumerate(names)]

    def add_rows(uploaded):
        uploaded["plan"]["rows"] += [each.model_dump() for each in plan(names).rows]
        uploaded["rows"] += [each.model_dump() for each in made]

    pull = project.open(HARMLESS)
    rewrite_upload(project, edited(add_rows))
    project.ask(pull, f"/benchmark accept {'😀' * 900}")

    body = project.comments(pull)[0].body
    assert 55_000 < len(body.encode()) <= 65_000
    assert project.states(pull.sha) == ["pending", "failure", "success"]
    shown = [name for name in names if f"| {name} |" in body]
    assert len(shown) > 200
    assert shown == names[-len(shown) :]
    assert "500 slower" in body
    assert f"and {500 - len(shown)} more" in Rendered(body).prose


@pytest.mark.parametrize("limit", [300, 2000, 20_000, 65_000])
def test_any_report_fits_any_limit_as_whole_markdown(limit):
    failures = ({"head": Failure(stage="run", message=f"é{number}", log="é" * 4000)} for number in range(40))
    rows = [row(f"r{number}", failures=failure) for number, failure in enumerate(failures)]
    text = truncated_markdown(comparison_page(report(*rows, *(row(f"s{number}") for number in range(100)))), limit)

    assert len(text.encode()) <= limit
    assert "40 failed" in Rendered(text).prose
    assert ("| r39 |" in text) == (limit >= 20_000)
