"""The search, and `tune` with real kernels. No test depends on a small difference in time."""

import json
import math
import random
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from compiler.accuracy import relative_error
from compiler.kernels.kernel import Kernel, Launch
from compiler.kernels.knobs import Decision, Knobs, TuningTask, untuned
from compiler.records import Records, write_records
from compiler.runtime.executable import Executable
from compiler.tuning import tuner
from compiler.tuning.bench import Bench
from compiler.tuning.search import Search, Space
from compiler.tuning.trials import Candidate, Results
from compiler.tuning.verdict import is_faster
from tests.compiler.graphs import HOST_TARGETS, model, normal, random_inputs, reference
from tests.compiler.jobs import job_for

DENSE = model("float[48,256] x", "m = MatMul(x, w) y = Relu(m)", w=normal(256, 96))
INPUTS = random_inputs(DENSE)
BYTES = np.random.default_rng(0).integers(-127, 127, (70, 45), np.int8)


def tune(trials, **space):
    budget = tuner.Budget(math.inf, trials)
    return tuner.tune(job_for(DENSE, INPUTS), INPUTS, Space(**space), budget, lambda progress: None)


def made_up_launch(candidate):
    """The second knob's range depends on the first, and its values stand for the kernel."""
    knobs = Knobs(candidate.settings)
    method = knobs.choose("method", ("a", "b", "c"), "a")
    rows = knobs.split("rows", 224, (4, 6), (224, 8 if method == "a" else 7))
    depth = knobs.split("depth", 1024, (512,), (1024,))
    return Launch((method, *rows, *depth), [], Decision(candidate.task, knobs))


def searched(space, most):
    task, results, tried = TuningTask("made up", "", (224, 1024)), Results([]), []
    search = Search(space, results, made_up_launch)
    while len(tried) < most and (candidate := search.next_candidate(task, Candidate(task))):
        method, tiles, rows, depth = kernel = made_up_launch(candidate).kernel
        miss = (method != "b") + abs(math.log2(tiles / 8)) + abs(math.log2(rows / 7)) + abs(math.log2(depth / 64))
        results.add(candidate.trial(1.7 * math.exp(-miss / 10)))
        tried.append(kernel)
    return tried, made_up_launch(results.ranking(task)[0]).kernel


def test_the_search_finds_the_best_of_a_thousand_in_sixty_trials():
    assert searched(Space(), 60)[1] == ("b", 8, 7, 64)


def test_the_search_keeps_to_its_space_and_ends_when_that_is_used_up():
    tried, _ = searched(Space("candidate", candidates={"rows": [(3, 5), (1, 9)]}), 1000)
    assert set(tried) == {(method, *rows, 512) for method in "abc" for rows in [(4, 6), (3, 5)]} - {("a", 4, 6, 512)}


def test_only_a_clear_gain_counts():
    noise = np.exp(np.random.default_rng(0).normal(0, 0.02, (200, 60)))
    assert sum(map(is_faster, noise)) <= 1
    assert all(map(is_faster, noise * 1.04))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "proto",
    [
        model("float[2,23,100] x", "m = MatMul(x, w) y = Add(m, b)", w=normal(100, 75), b=normal(75)),
        model("float[2,13,37] x, float[2,37,50] w", "y = MatMul(x, w)"),
        model("uint8[19,70] x", "y = MatMulInteger(x, w)", w=BYTES),
        model("float[2,20,11,9] x", "y = Conv<pads=[1,1,1,1]>(x, w)", w=normal(40, 20, 3, 3)),
        model("float[1,32,9,9] x", "y = Conv<strides=[2,2], group=2>(x, w)", w=normal(36, 16, 3, 2)),
    ],
    ids=["dense", "batched", "bytes", "conv", "grouped"],
)
def test_any_settings_give_the_right_numbers(proto, seed):
    """A record is used on shapes that it was never checked on."""
    inputs, draw = random_inputs(proto), random.Random(seed)
    job = job_for(proto, inputs, threads=1 + seed % 2, target=(HOST_TARGETS[:1] * 2 + HOST_TARGETS)[seed % 4 - 1])
    graph, found = job.optimised(job.imported()), {}
    while unset := [
        (launch.decision.task, name, knob)
        for launch in job.plan(graph, lambda task: found.get(task, {})).launches.values()
        if launch.decision
        for name, knob in launch.decision.knobs.declared.items()
        if name not in found.get(launch.decision.task, {})
    ]:
        task, name, knob = unset[0]
        found.setdefault(task, {})[name] = draw.choice(Space("verbose").options(name, knob))
    (actual,) = Executable(job.artifact(Records(job.records.machine, found))).run(list(inputs.values()))
    assert relative_error(actual, reference(proto, inputs)[0]) < 1e-5, found


def test_a_far_slower_record_is_replaced():
    job = job_for(DENSE, INPUTS)
    (launch,) = job.plan(job.optimised(job.imported()), untuned).launches.values()
    task, slow = launch.decision.task, {"rows": (1, 1), "columns": (1, 1), "depth": (1,)}
    write_records(None, Records(job.records.machine, {task: slow}))
    outcome = tune(3)
    assert outcome.trials[0].settings == slow
    assert outcome.verdict.refusal is None
    assert job_for(DENSE, INPUTS).records.found == {task: outcome.verdict.tasks[0].settings} != {task: slow}


@dataclass(frozen=True)
class Faulty(Kernel):
    kind = "faulty"
    sound: Kernel
    fault: str

    @property
    def tasks(self):
        return self.sound.tasks

    def emit(self, code, addresses, task):
        assert self.fault != "raises", "planted"
        if self.fault != "idles":
            self.sound.emit(code, addresses, task)
        if self.fault == "hangs":
            with code.forever():
                pass
        if self.fault in ("crashes", "strays"):
            (addresses[0] + (1 << 50) * (self.fault == "crashes")).store(code.index(7))


def test_faulty_candidates_are_survived_and_never_kept(monkeypatch, own_cache):
    faults = ["raises", "idles", "hangs", "crashes", "strays"]
    select = Bench.select

    def select_faulty(bench, candidate):
        launch = select(bench, candidate)
        if "depth" not in candidate.settings:
            return launch
        return replace(
            launch, kernel=Faulty(launch.kernel.operands, launch.kernel, faults[candidate.knobs[0][1][0] - 1])
        )

    def next_candidate(search, task, recorded):
        return Candidate.of(task, {"depth": (len(search._results.gains[task]) + 1,)})

    monkeypatch.setattr(Bench, "select", select_faulty)
    monkeypatch.setattr(Search, "next_candidate", next_candidate)
    monkeypatch.setattr(Faulty, "emit", _with_short_patience(Faulty.emit))
    outcome = tune(len(faults))
    expected = ["does not compile: AssertionError", "numbers differ", "hung", "crashed (Segm", "writes outside"]
    for trial, words in zip(outcome.trials, expected, strict=True):
        assert words in trial.failure
    assert outcome.verdict.refusal == "no faster schedule was found"
    assert not (own_cache / "records.jsonl").exists()


def _with_short_patience(emit):
    def emit_impatiently(kernel, *arguments):
        emit(kernel, *arguments)
        if kernel.fault == "hangs":
            assert signal.getitimer(signal.ITIMER_REAL)[0] > 0
            tuner.end_after(0.5)

    return emit_impatiently


def test_the_command_resumes_after_a_kill(tmp_path, own_cache):
    onnx.save(DENSE, tmp_path / "m.onnx")
    command = [Path(sys.executable).with_name("onnx86"), "tune", tmp_path / "m.onnx", "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as first:
        assert first.stderr.readline() == b"Compiling\n"
        assert b"1 trials" in first.stderr.readline()
        first.kill()
        first.communicate(timeout=60)  # the pipe closes when its child has ended too
    (journal,) = own_cache.glob("*.trials")
    earlier = journal.read_text().splitlines()
    with journal.open("a") as file:
        file.write(earlier[0][:40])
    second = subprocess.run([*command, "--trials", "2", "--json"], capture_output=True, text=True, timeout=120)
    assert f"after {len(earlier)} from earlier runs" in second.stderr
    assert json.loads(second.stdout)["trials"] == 2
    assert journal.read_text().splitlines()[:-2] == earlier
