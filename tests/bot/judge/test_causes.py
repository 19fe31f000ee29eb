"""Kernels, passes and nodes as causes."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.core.samples import OutputCheck, Profile, Trial
from bot.judge.causes import search_passes
from bot.judge.schedule import ProfileStep, TraceStep
from bot.judge.time_causes import time_cause
from bot.judge.verdicts import judge
from bot.report.comparison import comparison_page
from bot.report.markdown import render_markdown
from tests.bot.made_samples import inquiry, next_step, profile, row, samples
from tests.conftest import QUICK_BUILD

PASSES = [f"pass{index}" for index in range(16)]


def cause(base, head, added_milliseconds, base_milliseconds=100):
    seconds = {"base": base_milliseconds / 1000, "head": (base_milliseconds + added_milliseconds) / 1000}
    return time_cause(profile(*base).kernels, profile(*head).kernels, seconds)


def test_a_lost_fusion_is_one_place_and_the_rest_is_unexplained():
    found = cause(
        [("conv", "a b c", 1), ("conv", "d", 5)],
        [("conv", "a", 1), ("pointwise", "b c", 0.5), ("conv", "d", 5), ("copy", "", 0.2)],
        1,
    )
    assert [place.kernels for place in found.places] == [{"base": 1, "head": 2}, {"base": 0, "head": 1}]
    assert found.places[0].added_seconds == pytest.approx(0.5e-3)
    assert found.unexplained_seconds == pytest.approx(0.3e-3)


def test_one_slow_kernel_shows_among_noisy_ones_and_noise_alone_is_no_cause():
    noise = np.array([1.1, 0.9, 1.2, 0.85])
    base = [("conv", f"n{index}", 1) for index in range(50)]
    head = [("conv", f"n{index}", noise) for index in range(50)]

    assert [place.name for place in cause(base, [("conv", "n0", 1 + noise), *head[1:]], 1).places] == ["n0"]
    nothing = cause(base, head, 1)
    assert (nothing.families, nothing.unexplained_seconds) == ([], pytest.approx(1e-3))


def test_kernels_that_share_a_node_are_told_apart_by_kind():
    [place] = cause([("copy", "a", 1), ("conv", "a", 2)], [("copy", "a", 1), ("conv", "a", 3)], 1).places
    assert place.kinds == {"base": ["conv"], "head": ["conv"]}


def test_a_profile_on_a_slower_machine_explains_no_more_than_there_is():
    [place] = cause([("conv", "a", 20)], [("conv", "a", 24)], 2, base_milliseconds=10).places
    assert place.seconds == pytest.approx({"base": 0.010, "head": 0.012})


def searched(outcome, **hooks):
    """`outcome` gives the error for a set of disabled passes, or None for a crash."""
    trials = []
    while True:
        found = inquiry(Profile(), Profile(passes=PASSES, **hooks), trials=trials)
        search = search_passes(row("a", launches=1, head={"error": 1}, inquiry=found), 1e-4)
        if not search.next_trial:
            return search.mended_by, len(trials)
        error = outcome(set(search.next_trial))
        check = None if error is None else OutputCheck(error=error, output="y")
        trials.append(Trial(disabled=list(search.next_trial), check=check))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sets(st.integers(0, 15), min_size=1, max_size=3))
def test_the_last_pass_that_mends_a_row_is_found_in_few_trials(mending):
    mended_by, trials = searched(lambda off: 0 if off & {PASSES[index] for index in mending} else 1)
    assert (mended_by, trials <= 9) == ((PASSES[max(mending)],), True)


def test_awkward_passes():
    assert searched(lambda off: 1) == ((), 1)
    assert searched(lambda off: None if "pass0" in off else 0 if "pass9" in off else 1)[0] == ("pass9",)
    assert searched(lambda off: 0 if {"pass2", "pass3"} <= off else 1)[0] == ("pass2", "pass3")
    assert searched(lambda off: 0, pass_counts=dict.fromkeys(PASSES[1:], 0)) == (("pass0",), 1)


def test_causes_are_sought_last_worst_first_and_while_there_is_time():
    slow, slower, wrong = row("slow", -0.1), row("slower", -0.2), row("wrong", head={"error": 1})
    assert next_step(samples(slow, slower, row("same"))) == ProfileStep("slower", timed=True)
    assert next_step(samples(slow, wrong)) == ProfileStep("wrong", timed=False)

    long = inquiry(Profile(), Profile(), seconds=100)
    assert next_step(samples(slow, wrong.model_copy(update={"inquiry": long}))) == TraceStep("wrong")
    spent = samples(slow, slower.model_copy(update={"inquiry": long}))
    assert next_step(spent) is None
    assert "no time to look for the cause in slow." in render_markdown(comparison_page(judge([spent])))


def test_a_fault_that_comes_and_goes_is_blamed_on_no_pass():
    launches = [*row("a", launches=4).launches, *row("a", launches=2, head={"error": 1}).launches]
    flaky = row("a", inquiry=inquiry(Profile(), Profile(passes=PASSES))).model_copy(update={"launches": launches})
    assert next_step(samples(flaky)) is None


def test_a_real_run_names_the_kernel_the_pass_and_the_node(make_repository):
    steps = " ".join(f"v{at + 1} = {'Tanh' if at == 37 else 'Neg'}(v{at})" for at in range(60))
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 17]> chain (float[8] v0) => (float[8] v60) {{{steps}}}'
    )
    for node in model.graph.node:
        node.name = f"to_{node.output[0]}"
    repository = make_repository()
    repository.configure(backend="backend", build=QUICK_BUILD, resolution="40%")
    repository.write_suite({fault: {"source": model, "options": {"fault": fault}} for fault in ("pass", "kernel")})
    repository.commit({"backend.py": Path(__file__).with_name("hooked_backend.py").read_text()})

    run = repository.compare("HEAD", "HEAD", "--head-option", "armed=true")

    by_pass, by_kernel = run.rows["pass"]["cause"], run.rows["kernel"]["cause"]
    assert (by_pass["mended_by"], by_pass["passes"]) == (["rewrite"], [{"name": "rewrite", "base": 1, "head": 2}])
    assert (run.rows["kernel"]["speed"], by_kernel["time"]["places"][0]["name"]) == ("slower", "to_v38")
    assert (by_kernel["mended_by"], by_kernel["wrong_kernel"]) == ([], "Tanh")
    assert (by_kernel["wrong_node"]["name"], by_kernel["wrong_node"]["inputs_are_right"]) == ("to_v38", True)
