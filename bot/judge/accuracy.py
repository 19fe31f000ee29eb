"""Accuracy, three ways: the reference, the base and the head."""

from collections.abc import Sequence
from typing import Literal

from bot.samples import OutputCheck, SideRun

Accuracy = Literal["pass", "drifted", "broken", "already-failing", "fixed", "unchecked"]

_ROUNDING = 0.1  # of the tolerance; below it, a difference is what reordering a sum does
_DRIFT = 10  # times the base's error
_MUCH_WORSE = 2  # times the error of a base that already fails


def worst_check(runs: Sequence[SideRun]) -> OutputCheck | None:
    checks = [run.check for run in runs]
    if not checks:
        return None
    worst = max(checks, key=lambda check: check.error)
    variation, stale = max(check.variation for check in checks), any(check.stale for check in checks)
    return worst.model_copy(update={"variation": variation, "stale": stale})


def is_unsteady(check: OutputCheck, tolerance: float) -> bool:
    """Two calls on one input differed by more than rounding."""
    return check.variation > _ROUNDING * tolerance


def judge_accuracy(base: OutputCheck | None, head: OutputCheck | None, tolerance: float) -> Accuracy:
    def fails(check: OutputCheck) -> bool:
        return check.error > tolerance or is_unsteady(check, tolerance)

    if head is None:
        return "unchecked"
    if base is None:
        return "broken" if fails(head) else "pass"
    if fails(head):
        much_worse = (
            head.error > max(tolerance, _MUCH_WORSE * base.error)
            or (head.stale and not base.stale)
            or (is_unsteady(head, tolerance) and not base.variation)
        )
        return "already-failing" if fails(base) and not much_worse else "broken"
    if fails(base):
        return "fixed"
    if head.error > max(_DRIFT * base.error, _ROUNDING * tolerance) or (head.variation and not base.variation):
        return "drifted"
    return "pass"
