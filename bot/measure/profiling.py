"""Asking the optional hooks, in launches of their own, so that they can't disturb a verdict."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from bot.core.plan import Role
from bot.core.samples import MAX_KERNELS, Kernel, Profile
from bot.judge.estimates import middle_mean
from bot.measure.launch import Pair, Track, started
from bot.measure.subject import Subject

_LAUNCHES = 4  # a kernel has its luck in each process, as a model has
_SECONDS = 0.8  # of one launch
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 40

_Identity = tuple[str, str, tuple[str, ...], int]  # name, kind, nodes, and how many like it came before


def profile_sides(track: Track, subjects: Mapping[Role, Subject], *, timed: bool) -> dict[Role, Profile]:
    profiles = {role: Profile() for role in subjects}
    launches: dict[Role, list[dict[_Identity, float]]] = defaultdict(list)
    for _ in range(_LAUNCHES if timed else 1):
        with started(track, subjects) as pair:
            for role in list(pair.workers):
                with pair.dropping_on_failure(role) as worker:
                    worker.run(1, warming_up=True)
                    profiles[role] = worker.ask_hooks("describe")
            rounds = _take_turns(pair, _SECONDS if timed else 0)
        for role, failure in pair.failures.items():
            profiles[role] = profiles[role].model_copy(update={"failure": failure})
        for role, kernels in rounds.items():
            launches[role].append(_typical_times(kernels))
        if pair.failures or len(rounds) < len(subjects):
            break
    return profiles | {
        role: profiles[role].model_copy(update={"kernels": _kernels(times)}) for role, times in launches.items()
    }


def _take_turns(pair: Pair, seconds: float) -> dict[Role, list[list[Kernel]]]:
    rounds: dict[Role, list[list[Kernel]]] = defaultdict(list)
    end = time.monotonic() + seconds
    for done in range(_MOST_ROUNDS):
        if done >= _FEWEST_ROUNDS and time.monotonic() > end:
            break
        for role in random.sample(list(pair.workers), len(pair.workers)):
            with pair.dropping_on_failure(role) as worker:
                if (kernels := worker.ask_hooks("profile").kernels) is not None:
                    rounds[role].append(kernels)
    return rounds


def _typical_times(rounds: Sequence[Sequence[Kernel]]) -> dict[_Identity, float]:
    times: dict[_Identity, list[float]] = defaultdict(list)
    for kernels in rounds:
        seen = Counter[tuple[str, str, tuple[str, ...]]]()
        for kernel in kernels:
            key = kernel.name, kernel.kind, tuple(kernel.nodes)
            times[*key, seen[key]].append(kernel.seconds[0])
            seen[key] += 1
    return {key: middle_mean(np.array(values)) * len(values) / len(rounds) for key, values in times.items()}


def _kernels(launches: Sequence[Mapping[_Identity, float]]) -> list[Kernel]:
    """A backend that tunes itself may run other kernels in each launch."""
    return [
        Kernel(name=key[0], kind=key[1], nodes=list(key[2]), seconds=[times.get(key, 0) for times in launches])
        for key in list(dict.fromkeys(key for times in launches for key in times))[:MAX_KERNELS]
    ]
