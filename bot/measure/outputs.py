"""How far a worker's outputs are from the reference, and from each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench_suite.accuracy import output_error
from bench_suite.values import MAX_NAME
from bot.samples import MAX_OUTPUTS, UNCOMPARABLE, OutputCheck

Arrays = Sequence[np.ndarray]


@dataclass(frozen=True)
class Call:
    input_set: int
    outputs: Sequence[np.ndarray | None]  # None for one that is missing, or of the wrong type or shape


def check_outputs(
    calls: Sequence[Call], references: Sequence[Arrays], names: Sequence[str], tolerance: float
) -> OutputCheck:
    """`calls` opens with the first call on each input set, in order."""
    errors = [_errors(call.outputs, references[call.input_set]) for call in calls]
    error, name = max((pair for row in errors for pair in zip(row, names, strict=True)), key=lambda pair: pair[0])
    repeats = calls[len(references) :]
    variation = max((max(_errors(call.outputs, calls[call.input_set].outputs)) for call in repeats), default=0.0)
    stale = any(
        max(row) > tolerance and any(max(_errors(call.outputs, other)) <= tolerance for other in references)
        for call, row in zip(calls, errors, strict=True)
    )
    worst_last = sorted(zip(map(max, *errors), names, strict=True))[-MAX_OUTPUTS:]
    by_output = {name[:MAX_NAME]: error for error, name in worst_last} if len(names) > 1 else {}
    return OutputCheck(error=error, output=name[:MAX_NAME], variation=variation, stale=stale, by_output=by_output)


def _errors(actual: Sequence[np.ndarray | None], expected: Sequence[np.ndarray | None]) -> list[float]:
    return [
        UNCOMPARABLE if one is None or other is None else min(UNCOMPARABLE, output_error(one, other))
        for one, other in zip(actual, expected, strict=True)
    ]
