"""Cold compile time, peak memory and kernel count. Each is read once, so the limits are wide and only warn."""

from typing import Literal

from bot.plan import Record
from bot.samples import SideRun

Cost = Literal["compile_seconds", "peak_bytes", "kernels"]

# A rise counts when it passes both: (ratio, amount).
_LIMITS: dict[Cost, tuple[float, float]] = {
    "compile_seconds": (1.5, 2),
    "peak_bytes": (1.2, 64 * 2**20),
    "kernels": (1.1, 2),
}


class Costs(Record):
    compile_seconds: float
    peak_bytes: int
    kernels: int | None

    @classmethod
    def of(cls, cold: SideRun) -> "Costs":
        return cls(compile_seconds=cold.compile_seconds, peak_bytes=cold.peak_bytes, kernels=cold.kernels)


def risen_costs(base: Costs, head: Costs) -> list[Cost]:
    risen = []
    for cost, (ratio, amount) in _LIMITS.items():
        old, new = getattr(base, cost), getattr(head, cost)
        if old is not None and new is not None and new > max(old * ratio, old + amount):
            risen.append(cost)
    return risen
