import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.errors import InputError
from bot.judge.verdicts import judge, judge_shard
from bot.report.comparison import comparison_page
from bot.report.markdown import render_markdown
from bot.samples import OPENING, RowSamples, parse_samples
from tests.bot.made_samples import CRASH, plan, row, samples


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
        ({"error": 1e-2}, {}, "fixed", "improvement"),
    ],
)
def test_accuracy_three_ways(base, head, accuracy, verdict):
    report = judge([samples(row("a", base=base, head=head))])
    assert (report.rows[0].accuracy, report.verdict) == (accuracy, verdict)


def test_faster_but_wrong_is_a_regression():
    assert judge([samples(row("a", 0.5, head={"error": 1}))]).verdict == "regression"


def test_a_base_that_fails_after_working_clears_nothing():
    flaky = row("a", launches=2).model_copy(update={"failures": {"base": CRASH}})
    assert judge([samples(flaky, row("b"))]).verdict == "inconclusive"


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
    document = json.loads(
        samples(row("a", launches=4), row("b", launches=1, failures={"head": CRASH})).model_dump_json()
    )
    spots = list(places(document))
    container, key = spots[data.draw(st.integers(0, len(spots) - 1))]
    container[key] = data.draw(st.sampled_from(ODD_VALUES))
    try:
        parsed = parse_samples(json.dumps(document).encode(), "file")
    except InputError as error:
        assert "file does not hold perfbot samples" in str(error)
    else:
        assert render_markdown(comparison_page(judge([parsed]))).startswith("## ")
