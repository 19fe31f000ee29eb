"""Times two things in turns, so that a change in the machine's speed meets both."""

import time
from collections.abc import Callable

import numpy as np

from compiler.ir.graph import Array

RUNS_A_TURN = 3  # after one that only fills the caches
_MOST_PAIRS = 3000


def race(first: Callable[[], Array], second: Callable[[], Array], seconds: float, pairs: int) -> tuple[Array, Array]:
    """What each measured, a row for each run. It goes on for `seconds`, and until there are enough `pairs`."""
    rows: tuple[list[Array], list[Array]] = [], []
    turns, deadline = [(first, rows[0]), (second, rows[1])], time.monotonic() + seconds
    while len(rows[0]) < pairs or (time.monotonic() < deadline and len(rows[0]) < _MOST_PAIRS):
        for measure, measured in turns:
            measure()
            measured += (measure() for _ in range(RUNS_A_TURN))
        turns.reverse()
    return np.array(rows[0]), np.array(rows[1])


def undisturbed(seconds: Array) -> Array:
    """The lower quartile of each column: other work on the machine only ever adds time."""
    return np.asarray(np.quantile(seconds, 0.25, axis=0))
