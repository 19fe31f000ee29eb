import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.documents import parse_samples
from bot.core.errors import InputError
from bot.core.plan import Side
from bot.core.samples import OPENING, UNCOMPARABLE, Failure, RowSamples, Trial
from bot.github.acceptance import findings_of
from bot.judge.added_rows import judge_with_added_rows
from bot.judge.peers import judge_peers
from bot.judge.schedule import LaunchStep
from bot.judge.verdicts import judge, judge_shard
from bot.report.comparison import comparison_page
from bot.report.markdown import render_markdown
from bot.report.peers import peers_page
from tests.bot.made_samples import CRASH, inquiry, next_step, plan, profile, row, samples


@pytest.mark.parametrize(
    ("base", "head", "accuracy", "verdict"),
    [
        ({}, {"error": 3e-6}, "pass", "ok"),
        ({}, {"error": 5e-5}, "drifted", "ok"),
        ({}, {"variation": 1e-7}, "drifted", "ok"),
        ({"variation": 1e-7}, {"variation": 2e-7}, "pass", "ok"),
        ({}, {"error": 2e-4}, "broken", "regression"),
        ({}, {"variation": 5e-5}, "broken", "regression"),
        ({"error": 1e-2}, {"error": 1.5e-2}, "already-failing", "ok"),
        ({"error": 1e-2}, {"error": 0.5}, "broken", "regression"),
        ({"error": 1.0}, {"error": 1.0, "stale": True}, "broken", "regression"),
        ({"error": 0.6}, {"error": 1.0}, "broken", "regression"),
        ({"error": 3e-5}, {"error": 6e-5}, "drifted", "ok"),
        ({"error": 3e-5}, {"error": 3e-5, "from_base": {"logits": 4e-5}}, "pass", "ok"),
        ({"error": 3e-5}, {"error": 3e-5, "from_base": {"logits": 6e-5}}, "drifted", "ok"),
        ({"error": 1e-2}, {}, "fixed", "improvement"),
    ],
)
def test_accuracy_three_ways(base, head, accuracy, verdict):
    report = judge([samples(row("a", base=base, head=head))])
    assert (report.rows[0].accuracy, report.verdict) == (accuracy, verdict)


def test_faster_but_wrong_is_a_regression():
    assert judge([samples(row("a", 0.5, head={"error": 1}))]).verdict == "regression"


@pytest.mark.parametrize(("other", "error", "accuracy"), [(0.5, 0.3, "broken"), (6e-5, 5e-5, "drifted")])
def test_an_output_that_was_always_worse_hides_no_other(other, error, accuracy):
    base, head = ({"error": other, "by_output": {"logits": other, "pooled": each}} for each in (1e-7, error))
    [result] = judge([samples(row("a", base=base, head=head))]).rows
    assert (result.accuracy, result.head.check.output, result.head.check.error) == (accuracy, "pooled", error)


@pytest.mark.parametrize("rise", [{"compile_seconds": 6}, {"peak_bytes": 2**29}])
def test_a_cost_past_its_limit_is_a_regression_once_every_reading_shows_it(rise):
    assert next_step(samples(row("a", launches=1, head=rise))) == LaunchStep("a", recompile=True)
    confirmed = judge([samples(row("a", launches=4, head=rise, recompiled=True))])
    assert (confirmed.verdict, confirmed.rows[0].risen_costs) == ("regression", list(rise))

    launches = [*row("a", launches=1, head=rise).launches, *row("a", launches=3, recompiled=True).launches]
    assert next_step(samples(RowSamples(name="a", launches=launches[:2]))) == LaunchStep("a", recompile=False)
    assert judge([samples(RowSamples(name="a", launches=launches))]).verdict == "ok"


@pytest.mark.parametrize(
    ("odd", "caveat"),
    [
        (row("a", head={"error": 5e-5}), "1 less accurate"),
        (row("a", head={"kernels": 120}), "1 with more kernels"),
        (RowSamples(name="a (PR)", skipped=True), "1 unavailable"),
        (row("a", base={"error": 1}, head={"error": 1}), "1 already out of tolerance"),
        (row("a", head={"random": ["logits"]}), "1 checked only for shape and scale"),
        (row("a", head={"one_input_set": True}), "1 not checked for stale outputs"),
    ],
)
def test_what_fails_nothing_is_still_no_green_light(odd, caveat):
    page = comparison_page(judge([samples(odd, row("b"))]))
    assert (page.tone, page.headline) == ("unsure", f"OK to merge: no slowdown of 3% or more, but {caveat}")


def test_a_row_that_worked_until_both_sides_failed_is_not_cleared():
    flaky = row("a", launches=2).model_copy(update={"failures": {"base": CRASH, "head": CRASH}})
    assert judge([samples(flaky, row("b"))]).verdict == "inconclusive"


def test_a_base_that_fails_after_working_clears_nothing():
    flaky = row("a", launches=2).model_copy(update={"failures": {"base": CRASH}})
    assert judge([samples(flaky, row("b"))]).verdict == "inconclusive"


@pytest.mark.parametrize(
    "odd",
    [
        row("a", launches=2, failures={"base": CRASH}),
        row("a", launches=2, failures={"base": CRASH, "head": CRASH}),
        RowSamples(name="a", skipped=True),
        row("a", base={"error": UNCOMPARABLE}, head={"error": UNCOMPARABLE}),
        row("a").model_copy(update={"flaky": {"head": CRASH}}),
        row("a (PR)", failures={"base": CRASH}).model_copy(update={"flaky": {"head": CRASH}}),
    ],
)
def test_a_row_that_is_flaky_or_was_not_compared_cannot_pass(odd):
    report = judge_with_added_rows([samples(odd, row("b", 0.2))])
    assert report.verdict == "inconclusive"
    assert [finding.row for finding in findings_of(report) if finding.verdict == "inconclusive"] == [odd.name]


def peers_report(*races):
    plans = (plan("ab", base=Side(backend=peer), goal="ratio") for peer in ("onnxruntime", "openvino"))
    return judge_peers(
        [samples(*rows, plan=each, builds={"base": {}}) for rows, each in zip(races, plans, strict=True)]
    )


def test_a_fault_in_one_peers_race_is_not_hidden_by_the_others():
    steady, unsteady = row("a", head={"error": 6e-5}), row("a", head={"error": 5e-5, "variation": 5e-5})
    assert peers_report([steady, row("b")], [unsteady, row("b")]).verdict == "regression"


@pytest.mark.parametrize("odd", [RowSamples(name="a", skipped=True), row("a", 1, head={"random": ["logits"]})])
def test_a_lead_over_the_peers_is_not_green_with_an_unchecked_row(odd):
    assert peers_page(peers_report([odd, row("b", 1)], [odd, row("b", 1)])).tone == "unsure"


def test_a_side_is_tried_again_whatever_the_time_and_given_up_on_at_its_second_failure():
    [whole] = row("a", launches=1).launches
    half = whole.model_copy(update={"runs": {"base": whole.runs["base"]}})
    once = row("a", launches=3).with_launch(half, {"head": CRASH})
    spent = plan("a", seconds_per_shard=1)
    assert next_step(samples(once, plan=spent)) == LaunchStep("a")
    assert next_step(samples(RowSamples(name="a").with_launch(half, {"head": CRASH}))) == LaunchStep("a", True)
    twice = samples(once.with_launch(whole, {}).with_launch(half, {"head": CRASH}))
    assert (next_step(twice), judge([twice]).rows[0].speed) == (None, "failed")


def test_shards_must_hold_every_row_once_under_one_plan():
    whole = plan("ab", shards=2)
    first, second = samples(row("a"), plan=whole), samples(row("b"), plan=whole, shard=2)

    def problems(*shards):
        report = judge(shards)
        assert (report.verdict == "error") == bool(report.problems)
        return [(problem.kind, *problem.rows) for problem in report.problems]

    assert problems(second, first) == []
    assert problems(first) == [("missing", "b")]
    assert problems(first, samples(RowSamples(name="b"), plan=whole)) == [("missing", "b")]
    assert problems(first, second, second) == [("repeated", "b")]
    assert problems(first, second, samples(row("c"), plan=whole)) == [("unplanned", "c")]
    other = samples(row("b"), plan=plan("ab", shards=2, resolution=0.5))
    assert problems(first, other) == [("different-plan",), ("missing", "b")]
    assert judge_shard(second).verdict == "ok"
    for roles in (["base"], ["base", "head"]):  # as on a machine that lacks a compiler
        failures = dict.fromkeys(roles, Failure(stage="build", message="cc: not found"))
        assert problems(first, samples(row("b", failures=failures), plan=whole, shard=2)) == [("unbuilt", "b")]


def test_samples_survive_saving_a_bom_and_later_fields():
    made = samples(row("a"))
    data = made.model_dump_json().encode()
    assert data.startswith(OPENING)
    assert parse_samples(b"\xef\xbb\xbf" + data[:-1] + b',"later":1}\r\n', "file") == made


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


ODD_VALUES = [None, 0, -1, 1, 10**14, 10**400, 1e308, 5e-324, float("nan"), float("inf"), "", "x" * 5000, [], {}, [[1]]]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.data())
def test_damaged_samples_are_refused_or_reported_on(data):
    hooks = profile(("conv", "a b", 30), pass_counts={"fuse": 1}, passes=["fuse"])
    found = inquiry(hooks, hooks, trials=[Trial(disabled=["fuse"], check=None)], traced=True)
    explained = row("a", -0.3, launches=4, head={"error": 1}, inquiry=found)
    document = json.loads(samples(explained, row("b", launches=1, failures={"head": CRASH})).model_dump_json())
    spots = list(places(document))
    container, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    container[key] = data.draw(st.sampled_from(ODD_VALUES))
    try:
        parsed = parse_samples(json.dumps(document).encode(), "file")
    except InputError as error:
        assert str(error).startswith(("file does not hold perfbot samples", "file is from a later release"))
    else:
        assert render_markdown(comparison_page(judge([parsed]))).startswith("## ")


def test_only_the_first_of_many_bad_values_is_described():
    document = json.loads(samples(row("a"), row("b")).model_dump_json())
    for each in document["rows"]:
        each["launches"][0]["runs"] = {role: {"turns": [[0] * 1000] * 100} for role in ("base", "head")}
    with pytest.raises(InputError, match=r"rows\.0\.launches\.0\.runs\.base\.turns\.0\.0") as caught:
        parse_samples(json.dumps(document).encode(), "file")
    assert caught.value.__cause__.error_count() < 10


@pytest.mark.parametrize(("value", "count"), [(b"0,", 26_000_000), (b"[0],", 5_000_000)])
def test_samples_that_would_fill_the_memory_are_not_parsed(value, count):
    with pytest.raises(InputError, match="past the limit of 25,000,000 values or 4,000,000 lists"):
        parse_samples(b'{"x":[' + value * count + b"0]}", "file")
