"""The ways to split an axis. A split lists its inner factors; the outermost is the rest, so it suits other lengths."""

import math
from collections.abc import Callable, Sequence
from typing import Literal

from compiler.ir.graph import Shape

Policy = Literal["factors", "power2", "verbose", "candidate"]


def split_choices(
    extent: int,
    parts: int,
    policy: Policy = "factors",
    *,
    max_factor: int | None = None,
    keep: Callable[[Shape], bool] = lambda split: True,
    candidates: Sequence[Shape] = (),
) -> list[Shape]:
    """`factors` leaves no tail, `power2` takes powers of two, `verbose` mixes both, `candidate` takes those listed."""
    if policy == "candidate":
        splits = [split for split in candidates if len(split) == parts - 1 and math.prod(split) <= extent]
    else:
        small = [factor for factor in range(1, math.isqrt(extent) + 1) if extent % factor == 0]
        divisors = {*small, *(extent // factor for factor in small)}
        powers = {1 << bit for bit in range(extent.bit_length())}
        factors = sorted({"factors": divisors, "power2": powers, "verbose": divisors | powers}[policy])
        splits = [()]
        for _ in range(parts - 1):
            splits = [(*split, factor) for split in splits for factor in factors if math.prod(split) * factor <= extent]
    return [
        split
        for split in splits
        if (policy != "factors" or extent % math.prod(split) == 0)
        and max(split, default=1) <= (max_factor or extent)
        and keep(split)
    ]


def resolved(extent: int, split: Shape) -> Shape:
    """Every factor, the outermost first."""
    return -(-extent // math.prod(split)), *split
