"""The times that the head's worker claims, held against the bot's own clock."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_SHARE = 0.02  # of a turn
_JITTER = 1_000_000  # nanoseconds
_PER_VARYING_BYTE = 5  # nanoseconds; between calls, the worker works out how far outputs that differ are apart


@dataclass(frozen=True)
class Timed:
    """One turn, in nanoseconds."""

    claimed: int
    seen: int


def doubt(head: Sequence[Timed], base: Sequence[Timed], varying_bytes: int) -> str | None:
    """Waking up and checking outputs is unclaimed time on both sides, so the base shows how much of it is honest.

    Noise only adds to it, and so the head's quiet turns are held against the base's noisy ones.
    """
    claimed, seen = (float(np.median(times)) for times in zip(*((t.claimed, t.seen) for t in head), strict=True))
    unclaimed, honest = ([turn.seen - turn.claimed for turn in turns] for turns in (head, base))
    allowed = 2 * np.quantile(honest, 0.9) + _SHARE * seen + _JITTER + _PER_VARYING_BYTE * varying_bytes
    if min(unclaimed) >= -_JITTER and np.quantile(unclaimed, 0.25) <= allowed:
        return None
    return f"its times can't be believed: it claimed {claimed / 1e6:.3g} ms for calls that took {seen / 1e6:.3g} ms"
