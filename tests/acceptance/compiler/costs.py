"""What onnx86 costs apart from its kernels, beside ONNX Runtime: `python -m tests.acceptance.compiler.costs`."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime

import compiler
from bench_suite.cases import Case, build_case
from bench_suite.suites import load_suite
from tests.compiler.graphs import model, normal, random_inputs

OURS = "import compiler; run = compiler.compile(path, threads=1).run"
THEIRS = """
import onnxruntime
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(path, settings)
run = lambda arrays: session.run(None, dict(zip([entry.name for entry in session.get_inputs()], arrays)))
"""
PROCESS = """
import sys, time
path = sys.argv[1]
{}
print(time.monotonic())
import numpy, re
run(list(numpy.load(sys.argv[2]).values()))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
CALLS = {
    "A 16 × 16 dense layer": model("float[1,16] x", "m = MatMul(x, w) y = Relu(m)", w=normal(16, 16)),
    "Three inputs and two outputs of 4 numbers": model(
        "float[4] x, float[4] a, float[4] b", "y = Add(x, a) z = Mul(y, b)", "y, z"
    ),
    "A ReLU on 17 MB": model("float[1024,4096] x", "y = Relu(x)"),
    "26 MB of logits, 64 deep": model("float[128,64] x", "y = MatMul(x, w)", w=normal(64, 50257)),
}


def in_a_new_process(code: str, case: Case) -> tuple[float, float]:
    """Seconds until the model is ready, imports included, and the peak of memory in MiB after one call."""
    start = time.monotonic()
    output = subprocess.check_output([sys.executable, "-c", PROCESS.format(code), case.model, case.inputs[0]])
    ready, peak = map(float, output.split())
    return ready - start, peak / 1024


def call_seconds(proto, threads: int) -> np.ndarray:
    """Ours and ONNX Runtime's."""
    settings, inputs = onnxruntime.SessionOptions(), random_inputs(proto)
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(proto.SerializeToString(), settings)
    calls = partial(compiler.compile(proto, threads=threads).run, inputs), partial(session.run, None, inputs)
    number = 1 + int(1e-3 / min(timeit.repeat(calls[1], number=1)))
    turns = [[settled_seconds(call, number) for call in calls] for _ in range(3)]
    return np.median(turns, axis=0)


def settled_seconds(call, number: int) -> float:
    time.sleep(0.2)  # the other side's workers spin for a while on the cores that this one needs
    return float(np.median(timeit.repeat(call, number=number, repeat=40))) / number


def help_seconds() -> float:
    command = [Path(sys.executable).with_name("onnx86"), "--help"]
    return float(np.median(timeit.repeat(lambda: subprocess.check_output(command), number=1)))


def pad_over_copy() -> tuple[float, float]:
    x = np.ones((1, 6, 112, 112, 16), np.uint8)
    padding = compiler.compile(
        model(f"uint8{list(x.shape)} x", "y = Pad(x, pads)", pads=[0, 0, 1, 1, 0] * 2), threads=1
    )
    (source,), (destination,) = padding.run([x]), padding.run([x])
    copies = timeit.repeat(lambda: np.copyto(destination, source), number=1, repeat=2000)
    return padding.profile([x], repeats=2000)[0]["seconds"], float(np.median(copies))


def main() -> None:
    cases = {row.name: build_case(row) for row in load_suite("quick", Path.cwd())}
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {"XDG_CACHE_HOME": cache, "ORT_DISABLE_TELEMETRY": "1"}
        for name, case in cases.items():
            (cold, cold_peak), (cached, cached_peak), (_, theirs) = (
                in_a_new_process(code, case) for code in (OURS, OURS, THEIRS)
            )
            peaks = ", ".join(f"{peak:.0f} MiB ({peak / theirs:.2f}×)" for peak in (cold_peak, cached_peak))
            print(f"{name}: cold {cold:.1f} s, cached {cached:.1f} s; peaks {peaks}; ONNX Runtime {theirs:.0f} MiB")
        for (name, proto), threads in product(CALLS.items(), (1, 2)):
            ours, theirs = call_seconds(proto, threads) * 1e6
            print(f"{name}, {threads} threads: {ours:.1f} µs a call; ONNX Runtime {theirs:.1f} µs")
        print(f"onnx86 --help: {help_seconds():.2f} s")
        pad, copy = pad_over_copy()
        print(f"uint8 pad to (1, 6, 114, 114, 16): {pad * 1e6:.1f} µs, {pad / copy:.2f}× a copy of those bytes")


if __name__ == "__main__":
    main()
