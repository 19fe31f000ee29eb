"""Times a model and its kernels."""

import statistics
import time
from collections.abc import Mapping

from rich import box
from rich.table import Column, Table
from rich.text import Text

from compiler.ir.graph import Array
from compiler.model import CompiledModel
from compiler.runtime.executable import KernelProfile

_FEWEST_RUNS = 3


def measure(model: CompiledModel, inputs: Mapping[str, Array], seconds: float) -> tuple[float, list[KernelProfile]]:
    """The median time of a call, and of each kernel. Each gets half of `seconds`."""
    model.run(inputs)
    times: list[float] = []
    deadline = time.perf_counter() + seconds / 2
    while len(times) < _FEWEST_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        model.run(inputs)
        times.append(time.perf_counter() - start)
    return statistics.median(times), model.profile(inputs, repeats=min(len(times), 1000))


def kernel_table(kernels: list[KernelProfile], most: int) -> Table:
    total = sum(kernel["seconds"] for kernel in kernels)
    figures = (Column(title, justify="right", no_wrap=True) for title in ("ms", "Share", "GFLOP/s", "GB/s"))
    table = Table(
        Column("Node", overflow="fold"), "Kernel", Column("Result", overflow="fold"), *figures, box=box.SIMPLE_HEAD
    )
    for kernel in sorted(kernels, key=lambda kernel: -kernel["seconds"])[:most]:
        seconds = max(kernel["seconds"], 1e-9)
        table.add_row(
            Text(kernel["name"].encode("unicode_escape").decode()),
            kernel["kind"],
            Text(kernel["result"].replace(" ", "")),
            f"{seconds * 1e3:.3f}",
            f"{seconds / max(total, seconds):.1%}",
            f"{kernel['flops'] / seconds / 1e9:.0f}" if kernel["flops"] else "",
            f"{kernel['bytes'] / seconds / 1e9:.1f}",
        )
    return table
