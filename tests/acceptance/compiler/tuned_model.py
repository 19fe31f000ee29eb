"""What tuning gains under each split policy.

`python -m tests.acceptance.compiler.tuned_model [ROW [SECONDS [POLICY...]]]`.

By default it tunes inceptionv3 for 600 s under each of three policies, every time from nothing.
"""

import json
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import compiler
from bench_suite.accuracy import output_error
from bench_suite.cases import build_case, read_arrays
from bench_suite.suites import load_suite
from compiler.tuning.race import race

RACE_SECONDS = 10


def tune(case, threads, seconds, policy, records):
    command = [Path(sys.executable).with_name("onnx86"), "tune", case.model, "--inputs", case.inputs[0], "--json"]
    command += ["--threads", str(threads), "--seconds", seconds, "--policy", policy, "--records", records]
    return json.loads(subprocess.check_output(command))


def whole_model(case, threads, records):
    """Measured afresh, because the tuner's own figures are the ones that it chose by."""
    inputs = read_arrays(case.inputs[0])
    models = [compiler.compile(case.model, threads=threads, records=file) for file in (None, records)]
    timers = (partial(timeit.timeit, partial(model.run, inputs), number=1) for model in models)
    before, after = race(*timers, RACE_SECONDS, 30)
    error = max(map(output_error, models[1].run(inputs), read_arrays(case.references[0])))
    milliseconds = f"{np.median(before) * 1e3:.2f} | {np.median(after) * 1e3:.2f}"
    return f"{milliseconds} | {np.median(before / after):.3f}× | {error:.0e}"


def print_tasks(outcomes):
    """Untuned, a task has the mean of its times in all the policies' runs."""
    print(f"\n| Task | Batches, rows, depth, columns | Steps | Untuned | {' | '.join(outcomes)} | Best settings |")
    print("|---|---|--:|--:|" + "--:|" * len(outcomes) + "---|")
    for runs in zip(*(outcome["tasks"] for outcome in outcomes.values()), strict=True):
        task, steps, flops = (runs[0][key] for key in ("task", "steps", "flops"))
        untuned = flops / np.mean([run["timing"]["before"] for run in runs]) / 1e9
        gains = [run["timing"]["before"] / run["timing"]["after"] for run in runs]
        rates = " | ".join(f"{untuned * gain:.0f}" for gain in [1, *gains])
        best = " ".join(f"{name}={value}" for name, value in runs[np.argmax(gains)]["settings"].items())
        print(f"| {task['family']} {task['form']} | {task['shape']} | {steps} | {rates} | {best} |")


def main(name="inceptionv3", seconds="600", *policies):
    row = next(row for suite in ("pr", "quick", "full") for row in load_suite(suite, Path.cwd()) if row.name == name)
    case, outcomes = build_case(row), {}
    print("| Policy | Trials | Failed | Kept | Untuned, ms | Tuned, ms | Speedup | Error |")
    print("|---|--:|--:|---|--:|--:|--:|--:|")
    for policy in policies or ("factors", "power2", "verbose"):
        with tempfile.TemporaryDirectory() as cache:
            os.environ["XDG_CACHE_HOME"] = cache
            records = Path(cache, "tuned.jsonl")
            outcome = outcomes[policy] = tune(case, row.threads, seconds, policy, records)
            counts = f"{outcome['trials']} | {outcome['failed']} | {outcome['refusal'] or 'yes'}"
            print(f"| {policy} | {counts} | {whole_model(case, row.threads, records)} |", flush=True)
    print_tasks(outcomes)


if __name__ == "__main__":
    main(*sys.argv[1:])
