"""Compile times, their growth with depth, and a byte pad beside a plain copy: `python -m benchmarks.compiler_costs`."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

import compiler
from bench_suite.cases import build_case
from bench_suite.suites import load_suite
from tests.compiler.graphs import model, normal


def seconds_in_a_new_process(path: Path) -> float:
    """Imports included."""
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", "import compiler, sys; compiler.compile(sys.argv[1], threads=1)", path], check=True
    )
    return time.perf_counter() - start


def compile_blocks(depth: int) -> float:
    block = "c{n} = Conv<pads=[1,1,1,1]>(x{p}, w{n}, b) r{n} = Relu(c{n}) x{n} = Add(r{n}, x{p})"
    body = " ".join(block.format(n=at + 1, p=at) for at in range(depth))
    weights = {f"w{at + 1}": normal(16, 16, 3, 3, seed=at) for at in range(depth)}
    proto = model("float[1,16,8,8] x0", body, f"x{depth}", b=normal(16), **weights)
    return timeit.timeit(lambda: compiler.compile(proto, threads=1), number=1)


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
        os.environ["XDG_CACHE_HOME"] = cache
        for name, case in cases.items():
            cold, cached = (seconds_in_a_new_process(case.model) for _ in range(2))
            print(f"{name}: cold {cold:.1f} s, cached {cached:.1f} s")
        for depth in 70, 700, 7000:
            print(f"{depth} residual blocks ({3 * depth} nodes): {compile_blocks(depth):.1f} s")
        pad, copy = pad_over_copy()
        print(f"uint8 pad to (1, 6, 114, 114, 16): {pad * 1e6:.1f} µs, {pad / copy:.2f}× a copy of those bytes")


if __name__ == "__main__":
    main()
