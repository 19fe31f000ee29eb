"""Chooses what to try next. It knows knobs only as kernels declare them."""

import math
import operator
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from compiler.ir.graph import Shape
from compiler.kernels.kernel import Kernel, Launch
from compiler.kernels.knobs import Choice, Setting, Split, TuningTask
from compiler.records import distance
from compiler.tuning.prediction import Observation, features_of, predict
from compiler.tuning.splits import Policy, split_choices
from compiler.tuning.trials import Candidate, Results

_CONFIRMATIONS = 3  # trials of a candidate that leads
_PARENTS = 3  # how many of the best candidates are varied, and how many other tasks' best are borrowed
_MUTATIONS = 120
_MOST_OBSERVATIONS = 250


@dataclass(frozen=True)
class Space:
    policy: Policy = "factors"
    max_factor: int | None = None
    candidates: Mapping[str, list[Shape]] = field(default_factory=dict)  # for each knob

    def options(self, name: str, knob: Choice | Split) -> list[Setting]:
        if isinstance(knob, Choice):
            return list(knob.options)
        return list(
            split_choices(
                knob.extent,
                len(knob.most) + 1,
                self.policy,
                max_factor=self.max_factor,
                keep=lambda split: all(map(operator.le, split, knob.most)),
                candidates=self.candidates.get(name, ()),
            )
        )


class Search:
    """`select` gives the kernel for a candidate, without compiling it."""

    def __init__(self, space: Space, results: Results, select: Callable[[Candidate], Launch]) -> None:
        self._space, self._results, self._select = space, results, select
        self._random = random.Random(sum(map(len, results.gains.values())))
        self._declared: dict[Candidate, Mapping[str, Choice | Split]] = {}
        self._kernels: set[tuple[TuningTask, Kernel]] = set()

    def next_candidate(self, task: TuningTask, recorded: Candidate) -> Candidate | None:
        """None if nothing is left to try. `recorded` is what compiling would use now, so it is tried first."""
        results = self._results
        if recorded.knobs and not results.count(recorded):
            return recorded
        best = results.ranking(task)[0]
        if best.knobs and results.count(best) < _CONFIRMATIONS:
            return best
        for proposal in self._most_promising_first(task):
            try:
                if candidate := self._if_new(proposal):
                    return candidate
            except Exception:  # the trial meets it again, and reports it
                return proposal
        return None

    def _knobs(self, candidate: Candidate) -> Mapping[str, Choice | Split]:
        if candidate not in self._declared:
            launch = self._select(candidate)
            assert launch.decision
            self._declared[candidate] = launch.decision.knobs.declared
            self._kernels.add((candidate.task, launch.kernel))
        return self._declared[candidate]

    def _if_new(self, proposal: Candidate) -> Candidate | None:
        """Without the settings that did not fit. None if it gives a kernel that we had, or lies outside the space."""
        kernels_before = len(self._kernels)
        knobs = self._knobs(proposal)
        fitting = {name: value for name, value in proposal.knobs if name in knobs and knobs[name].value == value}
        candidate = Candidate.of(proposal.task, fitting)
        is_allowed = all(value in self._space.options(name, knobs[name]) for name, value in fitting.items())
        is_new = len(self._kernels) > kernels_before and not self._results.count(candidate)
        return candidate if is_allowed and is_new else None

    def _most_promising_first(self, task: TuningTask) -> list[Candidate]:
        results, defaults = self._results, self._knobs(Candidate(task))
        related = sorted(
            (other for other in {task, *results.gains} if distance(task, other) < math.inf),
            key=lambda other: (distance(task, other), other.shape),
        )
        parents = [one for one in results.ranking(task)[:_PARENTS] if results.gain(one) > -math.inf]
        proposals = [
            *(Candidate(task, results.ranking(other)[0].knobs) for other in related[1 : _PARENTS + 1]),
            *(one for parent in parents for one in self._mutations(parent)),
        ]
        fresh = [one for one in dict.fromkeys(proposals) if one not in self._declared and not results.count(one)]
        if not fresh:
            return []
        observed = list(islice(self._observations(task, related), _MOST_OBSERVATIONS))
        gains, doubts = predict(observed, [features_of(one.settings, defaults) for one in fresh])
        hopes = gains + self._random.random() * doubts
        return [fresh[at] for at in np.argsort(-hopes)]

    def _observations(self, task: TuningTask, related: list[TuningTask]) -> Iterator[Observation]:
        for other in related:
            doublings = np.log2(np.maximum(other.shape, 1) / np.maximum(task.shape, 1))
            for one in self._results.ranking(other):
                features = features_of(one.settings, self._knobs(Candidate(other)))
                yield Observation(features, self._results.gain(one), doublings)

    def _mutations(self, parent: Candidate) -> Iterator[Candidate]:
        """One or two knobs are changed, more often by a little, or left to the cost model again."""
        knobs = self._knobs(parent)
        moves: dict[str, dict[Setting | None, float]] = {}
        for name, knob in knobs.items():
            others = [option for option in self._space.options(name, knob) if option != knob.value]
            moves[name] = {option: _nearness(option, knob.value) for option in others}
            if name in parent.settings:
                moves[name][None] = 0.5
        names = [name for name in moves if moves[name]]
        for _ in range(_MUTATIONS // _PARENTS if names else 0):
            changed: dict[str, Setting | None] = dict(parent.knobs)
            for name in self._random.choices(names, k=self._random.choice((1, 1, 2))):
                (changed[name],) = self._random.choices(list(moves[name]), list(moves[name].values()))
            yield Candidate.of(parent.task, {name: value for name, value in changed.items() if value is not None})


def _nearness(option: Setting, value: Setting) -> float:
    if isinstance(option, tuple) and isinstance(value, tuple):
        return math.prod(min(a / b, b / a) for a, b in zip(option, value, strict=True))
    return 1.0
