"""Lays the buffers out in one arena. Those that are never alive together share memory, which keeps them in cache."""

import sys
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence

from compiler.kernels.buffers import Buffer
from compiler.target import aligned


def lay_out_arena(steps: Sequence[Sequence[Buffer]], reuse: bool) -> tuple[dict[Buffer, int], int]:
    """`steps` has the buffers that each step touches. Gives their offsets, and how many lie on an earlier one."""
    last_step = {buffer: position for position, buffers in enumerate(steps) for buffer in buffers}
    dying = defaultdict(list)
    for buffer, position in last_step.items():
        dying[position].append(buffer)
    offsets: dict[Buffer, int] = {}
    gaps = [(0, sys.maxsize)]  # where each starts and ends, in order
    reused = high_water = 0
    for position, buffers in enumerate(steps):
        for buffer in buffers:
            if buffer not in offsets:
                start = offsets[buffer] = _take_first_fit(gaps, aligned(buffer.nbytes))
                reused += start < high_water
                high_water = max(high_water, start + buffer.nbytes)
        for buffer in dying[position] if reuse else ():
            _give_back(gaps, offsets[buffer], offsets[buffer] + aligned(buffer.nbytes))
    return offsets, reused


def _take_first_fit(gaps: list[tuple[int, int]], size: int) -> int:
    at, (start, end) = next((at, gap) for at, gap in enumerate(gaps) if gap[1] - gap[0] >= size)
    gaps[at : at + 1] = [(start + size, end)] if start + size < end else []
    return start


def _give_back(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    if start == end:
        return
    at = bisect(gaps, (start, end))
    if gaps[at][0] == end:
        _, end = gaps.pop(at)
    if at and gaps[at - 1][1] == start:
        at -= 1
        start, _ = gaps.pop(at)
    gaps.insert(at, (start, end))
