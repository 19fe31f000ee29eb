"""Accuracy, three ways: the reference, the base and the head."""

from collections.abc import Sequence
from typing import Literal

from bot.samples import OutputCheck, SideRun

Accuracy = Literal["pass", "drifted", "broken", "already-failing", "fixed", "unchecked"]

_WORST_FIRST = ("broken", "already-failing", "fixed", "drifted", "pass")
_ROUNDING = 0.1  # of the tolerance; below it, a difference is what reordering a sum does
_DRIFT = 10  # times the base's error
_MUCH_WORSE = 2  # times the error of a base that already fails


def worst_check(runs: Sequence[SideRun]) -> OutputCheck | None:
    checks = [run.check for run in runs]
    if not checks:
        return None
    worst = max(checks, key=lambda check: check.error)
    return worst.model_copy(
        update={
            "variation": max(check.variation for check in checks),
            "stale": any(check.stale for check in checks),
            "by_output": {name: max(check.by_output.get(name, 0) for check in checks) for name in worst.by_output},
        }
    )


def is_unsteady(check: OutputCheck, tolerance: float) -> bool:
    """Two calls on one input differed by more than rounding."""
    return check.variation > _ROUNDING * tolerance


def judge_accuracy(base: OutputCheck | None, head: OutputCheck | None, tolerance: float) -> Accuracy:
    return _judge_output(*deciding_checks(base, head, tolerance), tolerance)


def deciding_checks(
    base: OutputCheck | None, head: OutputCheck | None, tolerance: float
) -> tuple[OutputCheck | None, OutputCheck | None]:
    """Each side's worst output, unless that would hide another that the head has made worse."""
    if base is None or head is None:
        return base, head
    pairs = [(base, head)] + [
        (
            base.model_copy(update={"output": name, "error": base.by_output[name]}),
            head.model_copy(update={"output": name, "error": error}),
        )
        for name, error in head.by_output.items()
        if name in base.by_output
    ]
    return min(pairs, key=lambda pair: _WORST_FIRST.index(_judge_output(pair[0], pair[1], tolerance)))


def _judge_output(base: OutputCheck | None, head: OutputCheck | None, tolerance: float) -> Accuracy:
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
            or (is_unsteady(head, tolerance) and head.variation > _DRIFT * base.variation)
        )
        return "already-failing" if fails(base) and not much_worse else "broken"
    if fails(base):
        return "fixed"
    if head.error > max(_DRIFT * base.error, _ROUNDING * tolerance) or (head.variation and not base.variation):
        return "drifted"
    return "pass"
