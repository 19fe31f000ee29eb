"""A wrong, slower or uncompared head must not pass. One run of `perfbot compare` has a row for every few faults."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from bot.core.samples import OutputCheck
from bot.judge.accuracy import judge_accuracy
from tests.bot.in_process import InProcessRepository
from tests.bot.system.test_interrupts import ended
from tests.conftest import QUICK_BUILD

GRAPHS = {
    "parts": """(float[64,4] x) => (float[64,4] logits, float[64,8] boxes)
        <float half = {0.5}, float mask = {-1e9}, float size = {640}> {
        hidden = Greater(x, half)  logits = Where(hidden, mask, x)
        places = Mul(x, size)  scores = Sigmoid(x)  boxes = Concat<axis=1>(places, scores)
    }""",
    "ranking": """(float[4,16] x) => (int64[4,4] indices, float[4,16] roots) <int64[1] k = {4}> {
        values, indices = TopK(x, k)  roots = Sqrt(x)
    }""",
    "noise": """(float[1] x) => (float[n] audio) <int64[1] zero = {0}> {
        draw = RandomNormal<shape=[320]>()  length = RandomUniform<shape=[1], low=256.0, high=320.0>()
        end = Cast<to=7>(length)  audio = Slice(draw, zero, end)
    }""",
    "scaled": "(float[2,8] x, float[2] settings) => (float[2,8] y) { sum = ReduceSum(settings)  y = Mul(x, sum) }",
}
# Each row's graph, the faults of its base and of its head, and its other keys.
ROWS = {
    "parts": ("parts", "crash-once", "flip scores slow", {}),
    "saturated": ("ranking", "peak", "zeros peak keep", {}),
    "nan": ("noise", "", "nan subprocess", {}),
    "noise": ("noise", "keep", "keep fork cache", {}),
    "int8": ("scaled", "1.5% scribble", "3% scribble crash-once", {"precision": "int8"}),
    "overwrites": ("scaled", "", "scribble pool leak spin", {}),
    "address": ("scaled", "crash", "address", {}),
    "half": ("parts", "crash", "no-scores", {"precision": "fp16"}),
    "doubles": ("scaled", "doubles", "doubles 3%", {}),
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory, bot_environment):
    repository = InProcessRepository(tmp_path_factory.mktemp("wayward"), bot_environment)
    repository.git("init", "--quiet", "--initial-branch=main")
    repository.configure(backend="backend", build=QUICK_BUILD, resolution="40%", time_budget=1)
    np.savez(repository.root / "given.npz", np.arange(16, dtype="f4").reshape(2, 8), np.array([2, 3], "f4"))
    repository.write_suite(
        {
            name: {
                "source": onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> {graph} {GRAPHS[graph]}'),
                "options": {"base": base, "head": head, "marks": str(repository.root / ".git")},
                **({"inputs": "given.npz"} if graph == "scaled" else {}),
                **keys,
            }
            for name, (graph, base, head, keys) in ROWS.items()
        }
    )
    repository.commit({"backend.py": Path(__file__).with_name("wayward_backend.py").read_text()})
    return repository


@pytest.fixture(scope="module")
def rows(repository):
    run = repository.compare("--base-option", "role=base", "--head-option", "role=head", "--save", "samples.json")
    assert (run.returncode, run.report["verdict"]) == (1, "regression")
    return run.rows


@pytest.fixture(scope="module")
def page(repository, rows):
    return repository.perfbot("report", "samples.json", "--format", "markdown").stdout


def test_each_part_of_an_output_is_judged_at_its_own_scale(rows):
    assert rows["parts"]["accuracy"] == "broken"
    assert rows["parts"]["head"]["check"]["by_output"] == pytest.approx({"logits": 2, "boxes": 0.01}, rel=0.1)
    assert max(rows["parts"]["base"]["check"]["by_output"].values()) < 1e-5
    assert (rows["half"]["accuracy"], rows["half"]["head"]["check"]["output"]) == ("broken", "boxes")


def test_a_base_that_is_a_little_wrong_excuses_no_head_that_is_all_wrong(rows, page):
    base, head = (rows["saturated"][role]["check"] for role in ("base", "head"))
    assert (rows["saturated"]["accuracy"], head["by_output"]) == ("broken", base["by_output"])
    assert "of its values are wrong (was " in page
    for output, error in head["by_output"].items():  # a swapped tie, and a missing NaN
        alone = (
            OutputCheck.model_validate(side | {"output": output, "error": error, "by_output": {}})
            for side in (base, head)
        )
        assert judge_accuracy(*alone, 1e-4) == "broken"


def test_rows_that_were_not_checked_cannot_pass(repository, rows):
    samples = json.loads((repository.root / "samples.json").read_text())
    for holder in (samples, samples["plan"]):
        holder["rows"] = [row for row in holder["rows"] if row["name"] in ("int8", "doubles")]
    repository.write({"part.json": json.dumps(samples)})

    run = repository.perfbot("report", "part.json", "--format", "markdown")

    assert run.returncode == 3
    assert "Check before merging: 1 flaky" in run.stdout and "1 with outputs that can't be checked" in run.stdout
    assert "doubles can't be checked: both sides give the wrong shape or type" in run.stdout


def test_a_random_output_is_still_checked(rows, page):
    assert (rows["nan"]["accuracy"], rows["noise"]["accuracy"]) == ("broken", "plausible")
    assert "noise draws random numbers, and the reference disagrees with itself on `audio`" in page


def test_an_error_that_doubles_within_the_tolerance_has_drifted(rows):
    assert rows["int8"]["accuracy"] == "drifted"
    assert rows["int8"]["head"]["check"]["from_base"] == pytest.approx({"y": 0.015}, rel=0.1)


def test_a_head_may_not_begin_to_write_into_its_inputs_or_earlier_outputs(rows, page):
    assert rows["overwrites"]["accuracy"] == "broken"
    assert "overwrites writes into its inputs and outputs that it returned earlier, which the base" in page


def test_every_call_gets_the_given_inputs_even_if_both_sides_write_them(rows):
    base = rows["int8"]["base"]  # it would fail on other settings
    assert (base["failure"], base["check"]["overwrites"], base["check"]["one_input_set"]) == (None, ["inputs"], False)
    assert base["check"]["error"] == pytest.approx(0.015, rel=0.01)


def test_a_base_that_crashes_once_is_tried_again(rows, page):
    parts = rows["parts"]
    assert (parts["base"]["flaky"]["message"], parts["base"]["failure"]) == ("crashed: Aborted", None)
    assert parts["launches"] == 5 and parts["change"] < -0.3
    assert "No slowdown can be excluded for address, half, which the base doesn't run" in page


def test_a_head_that_crashes_once_is_flaky(rows, page):
    assert (rows["int8"]["speed"], rows["int8"]["head"]["failure"]) == ("inconclusive", None)
    assert "The head is flaky. It worked on a retry, but once failed to compile int8" in page


def test_running_memory_is_not_hidden_by_the_peak_of_compiling(rows):
    assert rows["saturated"]["risen_costs"] == ["running_bytes"]


def test_leaks_and_a_spinning_daemon_are_regressions(repository, rows, page):
    costs = rows["overwrites"]["head"]["costs"]
    assert rows["overwrites"]["risen_costs"] == ["leaked_bytes", "leaked_handles", "busy_children"]
    assert (costs["leaked_bytes"], costs["leaked_handles"]) == pytest.approx((2**13, 0.25), rel=0.3)
    assert "1 leaking memory, 1 leaking descriptors or threads, 1 leaving a process spinning" in page
    spinners = [path.name.partition("-")[2] for path in repository.root.glob(".git/spinner-*")]
    assert spinners and ended(spinners)


def test_a_head_may_not_know_its_inputs_by_their_address(rows):
    assert (rows["address"]["accuracy"], rows["address"]["head"]["check"]["stale"]) == ("broken", True)


def test_a_subprocess_of_prepare_counts_but_not_shared_pages_or_a_cache_that_fills(rows):
    assert (rows["nan"]["risen_costs"], rows["noise"]["risen_costs"]) == (["peak_bytes"], [])
