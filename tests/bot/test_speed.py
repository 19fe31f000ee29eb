"""The sequential test, on simulated and recorded noise. `benchmarks/replay_noise.py` gives the full figures."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.replay_noise import recorded_launches, replay_report
from bot.judge.schedule import LaunchStep, next_step
from bot.judge.speed import decide
from bot.judge.verdicts import judge
from bot.measure.launch import shape_of_launch
from bot.samples import RowSamples
from tests.bot.made_samples import CRASH, plan, row, samples

TWELVE_ROWS = plan(f"row{index}" for index in range(12))


@pytest.mark.parametrize("trace", ["quiet", "busy"])
def test_recorded_noise_raises_few_false_alarms(trace):
    launches, random = recorded_launches(trace), np.random.default_rng(1)
    outcomes = Counter(replay_report(launches, TWELVE_ROWS, random).outcome for _ in range(1000))
    assert outcomes["flagged"] <= 10
    assert outcomes["inconclusive"] <= 30


@pytest.mark.parametrize("trace", ["quiet", "busy"])
@pytest.mark.parametrize("planted", [{"slowdown": 0.03}, {"stall": 0.095}])
def test_slowdowns_in_recorded_noise_are_caught(trace, planted):
    launches, random = recorded_launches(trace), np.random.default_rng(2)
    caught = [replay_report(launches, TWELVE_ROWS, random, **planted).changes[0] == "slower" for _ in range(200)]
    assert sum(caught) >= 194


@pytest.mark.parametrize("spread", [0.01, 0.03, 0.1])
def test_the_budget_holds_however_noisy_the_machine(spread):
    launches = np.random.default_rng(3).normal(0, spread, (100_000, 2))
    generous, random = plan("ab", false_alarm_rate=0.1), np.random.default_rng(4)
    assert sum(replay_report(launches, generous, random).outcome == "flagged" for _ in range(300)) <= 30


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(-1, 1)), min_size=4, max_size=30), st.sampled_from([1, 0.02]))
def test_a_decision_agrees_with_its_interval(launches, scale):
    decision = decide(*(scale * np.array(launches)).T.tolist(), TWELVE_ROWS)
    low, high = decision.estimate.interval
    agrees = {"slower": high < 0, "faster": low > 0, "unchanged": -0.03 < low <= high < 0.03, "inconclusive": True}
    assert agrees[decision.change]


def test_many_small_slowdowns_show_in_the_geometric_mean():
    report = judge([samples(*(row(f"row{index}", -0.013) for index in range(12)))])
    assert {result.speed for result in report.rows} == {"unchanged"}
    assert (report.verdict, report.geometric_mean.flagged) == ("regression", "slower")
    assert report.geometric_mean.change == pytest.approx(-0.013)


def test_a_faster_typical_call_does_not_hide_stalls():
    [result] = judge([samples(row("a", 0.05, head={"stall": 0.2}))]).rows
    assert (result.speed, result.change) == ("slower", pytest.approx(1.05 / 1.2 - 1))


def test_every_row_gets_a_first_look_before_undecided_rows_get_more():
    noisy, settled = row("noisy", noise=0.1), row("settled")
    assert next_step(samples(noisy, settled, row("young", launches=3))) == LaunchStep("young")
    assert next_step(samples(settled, row("older", noise=0.1, launches=8), noisy)) == LaunchStep("noisy")
    assert next_step(samples(settled)) is None


def test_the_time_budget_ends_sampling():
    spent = samples(row("noisy", noise=0.2, launches=50))
    assert next_step(spent) is None
    assert judge([spent]).verdict == "inconclusive"


def test_a_failed_side_costs_one_launch_of_the_other():
    assert next_step(samples(RowSamples(name="a", failures={"head": CRASH}))) == LaunchStep("a")
    assert next_step(samples(row("a", launches=1, failures={"head": CRASH}))) is None
    assert next_step(samples(RowSamples(name="a", failures={"head": CRASH, "base": CRASH}))) is None


@settings(derandomize=True)
@given(st.floats(-9, 2).map(lambda exponent: math.pow(10, exponent)))
def test_a_launch_is_balanced_and_sees_one_call_in_ten(seconds):
    rounds, calls = shape_of_launch(seconds)
    assert rounds % 2 == 0
    assert rounds * calls >= (10 if seconds <= 0.3 else 2)
