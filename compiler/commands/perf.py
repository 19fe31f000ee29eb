"""Times a model and its kernels, and sets each against what this machine can do."""

import statistics
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from rich import box
from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text

from compiler.commands.roofline import Roofline
from compiler.ir.graph import Array
from compiler.model import CompiledModel
from compiler.runtime.executable import KernelProfile
from compiler.target import TARGETS

_FEWEST_RUNS = 3


class RatedKernel(KernelProfile):
    limit: Literal["compute", "memory"]  # the one that allows it less speed
    share_of_limit: float


@dataclass(frozen=True)
class Report:
    seconds: float
    flops_a_second: dict[str, float]  # the machine's limits, for each dtype
    bytes_a_second: dict[int, float]  # and for each size of the data
    kernels: list[RatedKernel]


def measure(model: CompiledModel, inputs: Mapping[str, Array], seconds: float) -> Report:
    """The median time of a call, and of each kernel. Each gets half of `seconds`."""
    model.run(inputs)
    times: list[float] = []
    deadline = time.perf_counter() + seconds / 2
    while len(times) < _FEWEST_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        model.run(inputs)
        times.append(time.perf_counter() - start)
    profile, manifest = model.profile(inputs, repeats=min(len(times), 1000)), model.manifest
    target = next(target for target in TARGETS if target.name == manifest.target)
    limits = Roofline(replace(target, features=manifest.features), manifest.threads)
    # Weights come from wherever all that a call touches fits; other operands may still be in a nearer cache.
    touched = min(sum(step.bytes for step in manifest.steps), manifest.memory_bytes)
    kernels = []
    for kernel, step in zip(profile, manifest.steps, strict=True):
        computing = step.flops and step.flops / limits.flop_rate(np.dtype(step.operand_dtype))
        others = step.bytes - step.weight_bytes
        reading = step.weight_bytes / limits.byte_rate(touched) + others / limits.byte_rate(others)
        share = max(computing, reading) / max(kernel["seconds"], 1e-9)
        kernels.append(
            RatedKernel(**kernel, limit="compute" if computing > reading else "memory", share_of_limit=share)
        )
    return Report(statistics.median(times), limits.flop_rates, dict(sorted(limits.byte_rates.items())), kernels)


def kernel_table(kernels: list[RatedKernel], most: int) -> Table:
    total = sum(kernel["seconds"] for kernel in kernels)
    titles = "ms", "Time", "GFLOP/s", "MB", "GB/s", "Of the limit"
    figures = (Column(title, justify="right", no_wrap=True) for title in titles)
    names = (Column(title, overflow="fold") for title in ("Node", "Kernel", "Result"))
    table = Table(*names, *figures, box=box.SIMPLE_HEAD, padding=0, pad_edge=False)
    for kernel in sorted(kernels, key=lambda kernel: -kernel["seconds"])[:most]:
        seconds = max(kernel["seconds"], 1e-9)
        table.add_row(
            Text(kernel["name"].encode("unicode_escape").decode()),
            kernel["kind"],
            Text(kernel["result"].replace(" ", "")),
            f"{seconds * 1e3:.3f}",
            f"{seconds / max(total, seconds):.1%}",
            f"{kernel['flops'] / seconds / 1e9:.0f}" if kernel["flops"] else "",
            f"{kernel['bytes'] / 1e6:.2f}",
            f"{kernel['bytes'] / seconds / 1e9:.1f}",
            f"{kernel['share_of_limit']:.0%} {kernel['limit']:7}",
        )
    return table


def summary(report: Report) -> Iterator[str]:
    limits = [f"{rate / 1e9:.0f} GFLOP/s in {dtype}" for dtype, rate in report.flops_a_second.items()]
    sizes = list(report.bytes_a_second)
    for size in dict.fromkeys(sizes[:1] + sizes[-1:]):
        limits.append(f"{report.bytes_a_second[size] / 1e9:.0f} GB/s over {decimal(size)}")
    if limits:
        yield f"This machine's limits: {', '.join(limits)}."
    rate = sum(kernel["flops"] for kernel in report.kernels) / report.seconds / 1e9
    yield f"{report.seconds * 1e3:.3f} ms a call, {rate:.0f} GFLOP/s, {len(report.kernels)} kernels."
