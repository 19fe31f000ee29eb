"""The sequential test, on simulated and recorded noise.

`tests/acceptance/verdicts/replay_noise.py` gives the full figures.
"""

import math
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.samples import RowSamples
from bot.judge.replay import Recording, replay_report
from bot.judge.schedule import LaunchStep
from bot.judge.speed import decide
from bot.judge.verdicts import judge
from bot.measure.launch import shape_of_launch
from tests.acceptance.verdicts.replay_noise import recording, replays, share
from tests.bot.made_samples import CRASH, next_step, plan, row, samples

TWELVE_ROWS = plan(f"row{index}" for index in range(12))


@pytest.mark.parametrize("trace", ["quiet", "busy"])
def test_recorded_noise_raises_few_false_alarms(trace):
    runs = replays(recording(trace), recording(trace), 0.03, 500)
    assert sum(run.flagged for run in runs) <= 5
    assert sum(run.inconclusive for run in runs) <= 15
    assert fmean(run.mean_change for run in runs) == pytest.approx(0, abs=0.0003)  # four standard errors


@pytest.mark.parametrize(("trace", "resolution"), [("quiet", 0.03), ("busy", 0.03), ("quiet", 0.01)])
def test_slowdowns_in_recorded_noise_are_caught(trace, resolution):
    noise = recording(trace)
    assert share(replays(noise.slowed(resolution), noise, resolution, 200), "slower") >= 0.95


@pytest.mark.parametrize(("trace", "cost", "caught"), [("quiet", 0.03, 0.98), ("busy", 0.03, 0.9), ("busy", 0.095, 1)])
def test_stalls_in_recorded_noise_are_caught(trace, cost, caught):
    noise = recording(trace)
    assert share(replays(noise.slowed(by_stalls=cost), noise, 0.03, 200), "slower") >= caught


@pytest.mark.parametrize("spread", [0.01, 0.03, 0.1])
def test_the_budget_holds_however_noisy_the_machine(spread):
    noise = Recording(np.random.default_rng(3).normal(0, spread, (100_000, 2)), launch_seconds=1)
    generous, random = plan("ab", false_alarm_rate=0.1), np.random.default_rng(4)
    runs = [replay_report([noise, noise], generous, random) for _ in range(300)]
    assert sum(run.flagged for run in runs) <= 30
    # A test that never decided would raise no alarm either.
    slowed = [replay_report([noise.slowed(3 * spread), noise], generous, random) for _ in range(30)]
    assert share(slowed, "slower") >= 0.9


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


def test_launches_grow_longer_when_only_the_total_is_in_doubt():
    launches = [*row("a", launches=3).launches, *row("a", launches=1, head={"stall": 0.2}).launches]
    assert next_step(samples(RowSamples(name="a", launches=launches))) == LaunchStep("a", long=True)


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
    assert rounds * calls >= 10
