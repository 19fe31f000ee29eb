"""How far a worker's outputs are from the reference, from each other, and from the base's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bench_suite.accuracy import ERROR_LEVELS, output_error, wrong_shares
from bench_suite.cases import Case, read_arrays
from bench_suite.values import MAX_NAME
from bot.core.samples import MAX_OUTPUTS, UNCOMPARABLE, OutputCheck, Overwritten

Outputs = Sequence[np.ndarray | None]  # None for one that is missing, or of the wrong type or shape
Value = TypeVar("Value")


@dataclass(frozen=True)
class Call:
    input_set: int
    outputs: Outputs


@dataclass(frozen=True)
class Returned:
    calls: Sequence[Call]  # it opens with the first call on each input set, in order
    overwrites: Sequence[Overwritten]


@dataclass(frozen=True)
class Expected:
    dtype: np.dtype
    dims: list[tuple[int, int]]  # the least and the most of each


class Checker:
    def __init__(self, case: Case, tolerance: float) -> None:
        self._references = [read_arrays(path) for path in case.references]
        self._names = [name[:MAX_NAME] for name in case.output_names]
        self._spreads, self._tolerance = case.spreads, tolerance
        self._steady = [index for index in range(len(self._names)) if index not in case.spreads[0]]
        self.call_bytes = sum(array.nbytes for array in self._references[0])
        self.expected = [
            [
                Expected(array.dtype, spreads[index].dims if index in spreads else [(n, n) for n in array.shape])
                for index, array in enumerate(arrays)
            ]
            for arrays, spreads in zip(self._references, case.spreads, strict=True)
        ]

    def check(self, returned: Returned, base: Returned | None = None) -> OutputCheck:
        calls, sets = returned.calls, len(self._references)
        errors = np.array([[self._error(call, index) for index in range(len(self._names))] for call in calls])
        worst = errors.max(axis=0)
        order: list[int] = np.argsort(-worst, kind="stable")[:MAX_OUTPUTS].tolist()
        repeats = (self._distances(call.outputs, calls[call.input_set].outputs) for call in calls[sets:])
        from_base = np.zeros(len(self._names))
        for ours, theirs in zip(calls[:sets], base.calls if base else (), strict=False):
            from_base = np.maximum(from_base, self._distances(ours.outputs, theirs.outputs))
        wrong = [index for index in order if worst[index] > self._tolerance and index in self._steady]
        return OutputCheck(
            error=worst.max(),
            output=self._names[order[0]],
            variation=max(map(max, repeats), default=0.0),
            stale=any(map(self._is_stale, calls, errors)),
            by_output=self._named({index: worst[index] for index in order}) if len(self._names) > 1 else {},
            wrong_shares=self._named({index: self._wrong_shares(calls, index) for index in wrong}),
            from_base=self._named({index: from_base[index] for index in order if from_base[index]}),
            overwrites=list(returned.overwrites),
            random=[self._names[index] for index in self._spreads[0]][:MAX_OUTPUTS],
            one_input_set=self._has_one_answer(),
        )

    def _has_one_answer(self) -> bool:
        """As when a detector finds nothing in any input set."""
        first, *others = self._references
        pairs = (pair for other in others for pair in zip(first, other, strict=True))
        return not any(self._distance(*pair) for pair in pairs)

    def _error(self, call: Call, index: int) -> float:
        actual, reference = call.outputs[index], self._references[call.input_set][index]
        if actual is not None and (spread := self._spreads[call.input_set].get(index)):
            return min(UNCOMPARABLE, spread.error(actual, reference, self._tolerance))
        return self._distance(actual, reference)

    def _distance(self, one: np.ndarray | None, other: np.ndarray | None) -> float:
        if one is None or other is None:
            return 0.0 if one is other else UNCOMPARABLE
        return min(UNCOMPARABLE, output_error(one, other, self._tolerance))

    def _distances(self, one: Outputs, other: Outputs) -> list[float]:
        """Zero for a random output."""
        pairs = enumerate(zip(one, other, strict=True))
        return [0.0 if index in self._spreads[0] else self._distance(*pair) for index, pair in pairs]

    def _is_stale(self, call: Call, errors: np.ndarray) -> bool:
        return bool(errors[self._steady].max(initial=0) > self._tolerance) and any(
            max(self._distances(call.outputs, other)) <= self._tolerance for other in self._references
        )

    def _wrong_shares(self, calls: Sequence[Call], index: int) -> list[float]:
        """Over all input sets, so that a base that is wrong on one doesn't excuse the head on another."""
        worst = np.zeros((len(self._references), ERROR_LEVELS))
        for call in calls:
            actual, reference = call.outputs[index], self._references[call.input_set][index]
            shares = 1.0 if actual is None else wrong_shares(actual, reference, self._tolerance)
            worst[call.input_set] = np.maximum(worst[call.input_set], shares)
        return [float(share) for share in worst.mean(axis=0)]

    def _named(self, values: dict[int, Value]) -> dict[str, Value]:
        """Of outputs whose names are cut to the same, the first stays."""
        return {self._names[index]: value for index, value in reversed(values.items())}
