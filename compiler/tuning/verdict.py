"""Decides whether the search's winners make the whole model faster."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from compiler.accuracy import relative_error
from compiler.ir.graph import Array
from compiler.kernels.knobs import Settings, TuningTask
from compiler.pipeline import Job
from compiler.records import Records
from compiler.runtime.executable import Executable
from compiler.tuning.race import RUNS_A_TURN, race, undisturbed

_PAIRS = 60
_LEAST_SPEEDUP = 1.005  # two copies of one model differ by less
_TOLERANCE, _TOLERANCE_IF_ROUNDED = 1e-4, 1e-2


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    before: float
    after: float


@dataclass(frozen=True)
class TaskResult:
    task: TuningTask
    steps: int
    flops: int  # of all its steps, as is `timing`
    timing: Timing
    settings: Settings


@dataclass(frozen=True)
class Verdict:
    timing: Timing
    tasks: list[TaskResult]
    refusal: str | None  # why nothing is to be kept


def judge(
    job: Job,
    inputs: Sequence[Array],
    steps: Mapping[TuningTask, list[int]],
    winners: Mapping[TuningTask, Settings],
    seconds: float,
) -> Verdict:
    """A winner that loses over all the steps of its task is dropped, and the rest race again."""
    old = {task: job.records.settings(task) for task in steps}
    verdict = _compare(job, inputs, steps, old | dict(winners), seconds)
    losers = [
        one.task for one in verdict.tasks if one.settings != old[one.task] and one.timing.after > one.timing.before
    ]
    if not losers:
        return verdict
    return _compare(job, inputs, steps, old | dict(winners) | {task: old[task] for task in losers}, seconds)


def _compare(
    job: Job,
    inputs: Sequence[Array],
    steps: Mapping[TuningTask, list[int]],
    new: dict[TuningTask, Settings],
    seconds: float,
) -> Verdict:
    untouched = Executable(job.artifact())
    tuned = Executable(job.artifact(Records(job.records.machine, job.records.found | new)))
    is_changed = any(settings != job.records.settings(task) for task, settings in new.items())
    before, after = race(partial(_seconds, untouched, inputs), partial(_seconds, tuned, inputs), seconds, _PAIRS)

    def timing(columns: list[int]) -> Timing:
        return Timing(*(float(undisturbed(side[:, columns].sum(axis=1))) for side in (before, after)))

    listed = untouched.artifact.manifest.steps
    tasks = [
        TaskResult(task, len(own), sum(listed[step].flops for step in own), timing(own), new[task])
        for task, own in steps.items()
    ]
    refusal = _wrong_outputs(job, untouched, tuned, inputs)
    if not is_changed:
        refusal = "no faster schedule was found"
    elif not refusal and not is_faster(before[:, -1] / after[:, -1]):
        refusal = "the whole model is not clearly faster"
    return Verdict(Timing(*np.median([before[:, -1], after[:, -1]], axis=1).tolist()), tasks, refusal)


def _seconds(model: Executable, inputs: Sequence[Array]) -> Array:
    """Of each step, and then of the call."""
    start = time.perf_counter()
    steps = model.step_seconds(inputs)
    return np.append(steps, time.perf_counter() - start)


def is_faster(speedups: Array) -> bool:
    """A sign test at three standard deviations, on one value for each turn: runs in a turn share their noise."""
    turns = np.median(speedups.reshape(-1, RUNS_A_TURN), axis=1)
    wins_needed = len(turns) / 2 + 1.5 * math.sqrt(len(turns))
    return bool((turns > 1).sum() >= wins_needed and np.median(turns) > _LEAST_SPEEDUP)


def _wrong_outputs(job: Job, before: Executable, after: Executable, inputs: Sequence[Array]) -> str | None:
    """Where values are rounded to 16 or 8 bits between steps, a change in a sum's last bit can move one by a step."""
    is_rounded = job.target.rounds_to_bfloat16 or any(
        step.result.startswith(("float16", "bfloat16", "int8", "uint8")) for step in before.artifact.manifest.steps
    )
    error = max(map(relative_error, after.run(inputs), before.run(inputs)))
    is_right = error <= (_TOLERANCE_IF_ROUNDED if is_rounded else _TOLERANCE)
    return None if is_right else f"the tuned model's outputs differ by {error:.1e}"
