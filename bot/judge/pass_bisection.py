"""The search for the pass whose disabling mends a wrong row. It is replayed from the trials each time."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.core.samples import OutputCheck, RowSamples
from bot.judge.accuracy import Accuracy, judge_accuracy, new_overwrites, worst_check

WRONG: tuple[Accuracy, ...] = ("broken", "drifted")


@dataclass(frozen=True)
class PassBisection:
    next_trial: tuple[str, ...] = ()
    mended_by: tuple[str, ...] | None = None  # empty if no pass mends the row; None if that isn't known


def is_steadily_wrong(row: RowSamples, tolerance: float) -> bool:
    """A fault that comes and goes would seem to be mended by whatever was tried when it didn't come."""
    base, runs = worst_check(row.runs("base")), row.runs("head")
    return bool(runs) and all(
        judge_accuracy(base, run.check, tolerance) in WRONG and not (run.check.stale or new_overwrites(base, run.check))
        for run in runs
    )


def search_passes(row: RowSamples, tolerance: float) -> PassBisection:
    """All passes off, and then halves. The later half goes first, as an early pass often only feeds the culprit."""
    profile = row.inquiry.profiles.get("head") if row.inquiry else None
    if not row.inquiry or not profile or not profile.passes:
        return PassBisection()
    suspects = tuple(name for name in dict.fromkeys(profile.passes) if (profile.pass_counts or {}).get(name) != 0)
    checks = {tuple(trial.disabled): trial.check for trial in row.inquiry.trials}
    base = worst_check(row.runs("base"))
    fault = judge_accuracy(base, worst_check(row.runs("head")), tolerance)

    def mends(check: OutputCheck | None) -> bool:
        return judge_accuracy(base, check, tolerance) not in ("unchecked", "broken", fault)

    def first_to_mend(candidates: Sequence[tuple[str, ...]]) -> PassBisection:
        for candidate in candidates:
            if candidate not in checks:
                return PassBisection(next_trial=candidate)
            if mends(checks[candidate]):
                return PassBisection(mended_by=candidate)
        return PassBisection(mended_by=())

    found = first_to_mend([suspects] if suspects else [])
    if suspects in checks and checks[suspects] is None:  # the compiler doesn't work with so many passes off
        return first_to_mend([(name,) for name in reversed(suspects)])
    while found.mended_by and (middle := len(found.mended_by) // 2):
        narrower = first_to_mend([found.mended_by[middle:], found.mended_by[:middle]])
        if narrower.mended_by == ():
            break  # it takes passes from both halves
        found = narrower
    return found
