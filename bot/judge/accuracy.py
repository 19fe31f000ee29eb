"""Accuracy, three ways: the reference, the base and the head."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from bot.core.plan import Item
from bot.core.samples import UNCOMPARABLE, OutputCheck, Overwritten, SideRun

Accuracy = Literal["pass", "plausible", "drifted", "broken", "already-failing", "fixed", "unchecked"]

_WORST_FIRST = ("broken", "already-failing", "drifted", "fixed", "plausible", "pass")
_ROUNDING = 0.1  # of the tolerance; below it, a difference is what reordering a sum does
_DRIFT = 10  # times the base's error
_LARGE_DRIFT = 1.25  # times the base's error, if that is more than rounding
_APART = 1.75  # times the larger error. Two sides that round independently are 1.4 times it apart
_MUCH_WORSE = 2  # times the error, or the number of wrong values, of a base that already fails
_MOST_ADDED_ERROR = 0.25  # all zeros are off by only 1, so a large error need not double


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
            "wrong_shares": {
                name: [max(level) for level in zip(*shares, strict=False)]
                for name, shares in _gathered(check.wrong_shares for check in checks).items()
            },
            "from_base": {name: max(each) for name, each in _gathered(check.from_base for check in checks).items()},
            "overwrites": sorted({what for check in checks for what in check.overwrites}),
        }
    )


def is_unsteady(check: OutputCheck, tolerance: float) -> bool:
    """Two calls on one input differed by more than rounding."""
    return check.variation > _ROUNDING * tolerance


def uncomparable_outputs(check: OutputCheck) -> list[str]:
    """Those of which no value could be compared: they have the wrong shape or type, or are all NaN."""
    errors = check.by_output or {check.output: check.error}
    return [
        name for name, error in errors.items() if error >= UNCOMPARABLE and check.wrong_shares.get(name, [1])[-1] == 1
    ]


def new_overwrites(base: OutputCheck | None, head: OutputCheck) -> list[Overwritten]:
    """A backend may document that it reuses buffers, so only a change is a fault."""
    return [what for what in head.overwrites if base and what not in base.overwrites]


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
    good: Accuracy = "plausible" if head.random else "pass"
    if base is None:
        return "broken" if fails(head) else good
    if new_overwrites(base, head):
        return "broken"
    if fails(head):
        return "already-failing" if fails(base) and not _is_much_worse(base, head, tolerance) else "broken"
    if fails(base):
        return "fixed"
    return "drifted" if _has_drifted(base, head, tolerance) else good


def _is_much_worse(base: OutputCheck, head: OutputCheck, tolerance: float) -> bool:
    old, new = base.wrong_shares.get(base.output, []), head.wrong_shares.get(head.output, [])
    # Each level is twice the one before, so values that only just cross a line don't count.
    more_are_wrong = base.output == head.output and any(
        ours > min(_MUCH_WORSE * theirs, (1 + theirs) / 2) for theirs, ours in zip(old, new[1:], strict=False)
    )
    added = _MOST_ADDED_ERROR * max(1, base.error)
    return (
        more_are_wrong
        or head.error > max(tolerance, min(_MUCH_WORSE * base.error, base.error + added))
        or (head.stale and not base.stale)
        or (is_unsteady(head, tolerance) and head.variation > _DRIFT * base.variation)
    )


def _has_drifted(base: OutputCheck, head: OutputCheck, tolerance: float) -> bool:
    rounding = _ROUNDING * tolerance
    return (
        head.error > max(_DRIFT * base.error, rounding)
        or head.error > max(_LARGE_DRIFT * base.error, base.error + rounding)
        or head.from_base.get(head.output, 0) > max(_APART * max(base.error, head.error), 2 * rounding)
        or bool(head.variation and not base.variation)
    )


def _gathered(tables: Iterable[Mapping[str, Item]]) -> dict[str, list[Item]]:
    gathered = defaultdict(list)
    for table in tables:
        for name, value in table.items():
            gathered[name].append(value)
    return gathered
