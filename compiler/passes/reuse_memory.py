"""Lays the buffers out in one arena. Those that are never alive together share memory, which keeps them in cache."""

from bisect import insort
from collections import defaultdict
from collections.abc import Sequence

from compiler.kernels.storage import Buffer, aligned


def lay_out_arena(steps: Sequence[Sequence[Buffer]], reuse: bool) -> tuple[dict[Buffer, int], int]:
    """`steps` has the buffers that each step touches. Gives their offsets, and how many lie on an earlier one."""
    last_step = {buffer: position for position, buffers in enumerate(steps) for buffer in buffers}
    dying = defaultdict(list)
    for buffer, position in last_step.items():
        dying[position].append(buffer)
    offsets: dict[Buffer, int] = {}
    alive: list[tuple[int, int]] = []
    reused = high_water = 0
    for position, buffers in enumerate(steps):
        for buffer in buffers:
            if buffer not in offsets:
                start = offsets[buffer] = _first_gap(alive, buffer.nbytes)
                insort(alive, (start, start + buffer.nbytes))
                reused += start < high_water
                high_water = max(high_water, start + buffer.nbytes)
        for buffer in dying[position] if reuse else ():
            alive.remove((offsets[buffer], offsets[buffer] + buffer.nbytes))
    return offsets, reused


def _first_gap(alive: list[tuple[int, int]], size: int) -> int:
    start = 0
    for begin, end in alive:
        if begin - start >= size:
            break
        start = aligned(end)
    return start
