"""Samples written by hand, for the pure parts."""

import math

import numpy as np

from bot.core.plan import Plan, PlannedRow, Side
from bot.core.samples import (
    Diagnosis,
    Failure,
    Kernel,
    Launch,
    Machine,
    OutputCheck,
    Profile,
    RowSamples,
    Samples,
    SideRun,
)
from bot.judge.schedule import Schedule

CRASH = Failure(stage="run", message="crashed: Segmentation fault", log="kernel 12\nFatal Python error")


def plan(names, **settings):
    return Plan(
        **{
            "base": Side(backend="compiler.backend", commit="098fc82" + "0" * 33, source_digest="old"),
            "head": Side(backend="compiler.backend", commit="cc8ef61" + "1" * 33, source_digest="new"),
            "suite": "quick",
            "rows": [PlannedRow(name=name, batch=1, threads=1, precision="fp32", tolerance=1e-4) for name in names],
            "resolution": 0.03,
            "seconds_per_shard": 150,
            **settings,
        }
    )


def side_run(seconds, error=4e-7, stall=0.0, **fields):
    """`fields` are those of the run and of its check."""
    turns = [[round(seconds * 1e9)]] * 9 + [[round(seconds * (1 + 10 * stall) * 1e9)]]
    costs = {key: fields.pop(key) for key in list(fields) if key not in OutputCheck.model_fields}
    check = OutputCheck(error=error, output="logits", **fields)
    return SideRun(turns=turns, check=check, **{"compile_seconds": 3, "peak_bytes": 2**28, "kernels": 91, **costs})


def row(name, change=0.0, noise=0.002, launches=6, base=None, head=None, failures=None, recompiled=False, inquiry=None):
    """`base` and `head` are keywords for `side_run`. A side that is in `failures` has no runs."""
    made = []
    for index in range(launches):
        head_seconds = 0.04 / (1 + change) * math.exp(noise * (-1) ** index)
        runs = {"base": side_run(0.04, **base or {}), "head": side_run(head_seconds, **head or {})}
        runs = {role: run for role, run in runs.items() if role not in (failures or {})}
        made.append(Launch(runs=runs, seconds=3, recompiled=recompiled))
    return RowSamples(name=name, launches=made, failures=failures or {}, inquiry=inquiry)


def profile(*kernels, **hooks):
    """Each kernel is its kind, its nodes in one string, and its milliseconds: one figure, or one for each launch."""
    made = [
        Kernel(name=nodes or kind, kind=kind, nodes=nodes.split(), seconds=(np.ones(4) * taken / 1000).tolist())
        for kind, nodes, taken in kernels
    ]
    return Profile(kernels=made, **hooks)


def inquiry(base, head, **found):
    return Diagnosis(profiles={"base": base, "head": head}, **found)


def samples(*rows, **fields):
    defaults = {"machine": Machine(cpu="AMD EPYC (AVX-512)", cores=2), "seconds": 250}
    return Samples(rows=list(rows), **{**defaults, "plan": fields.get("plan") or plan(r.name for r in rows), **fields})


def next_step(measured):
    return Schedule(measured).next_step()
