"""The sentences under the table: what went wrong, where, and how to see it again."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bot.core.plan import ADDED_SUFFIX, ROLES, Plan
from bot.core.samples import UNCOMPARABLE, Failure, OutputCheck
from bot.core.values import format_option
from bot.judge.accuracy import is_unsteady, new_overwrites
from bot.judge.costs import Cost, Costs
from bot.judge.results import Report, RowResult
from bot.report import figures
from bot.report.causes import cause_notes, missing_cause_notes
from bot.report.page import Line, Note, Quoted, Span, listing, name

COST_TITLES: dict[Cost, str] = {
    "compile_seconds": "Cold compile",
    "peak_bytes": "Peak memory",
    "running_bytes": "Running memory",
    "leaked_bytes": "Memory leaked a call",
    "leaked_handles": "Descriptors and threads leaked a call",
    "busy_children": "Spinning processes",
    "kernels": "Kernels",
}

_PROBLEMS = {
    "missing": "Rows are missing from the samples: ",
    "repeated": "Rows were measured more than once: ",
    "unplanned": "Rows are not in the plan: ",
    "different-plan": "Some samples belong to another comparison (other commits, rows or settings), and were left out.",
    "nothing-compared": "No row ran on the base, so nothing was compared.",
    "unbuilt": "Rows were not compared, as the base failed to build on their machine: ",
}
_TYPICAL_SHARE = 0.5  # of a change in total time; with more, stalls aren't its main cause
_OVERWRITES = {"inputs": "its inputs", "outputs": "outputs that it returned earlier"}


def notes(report: Report, rows: Sequence[RowResult]) -> Iterator[Note]:
    """`rows` are those with a finding, worst first."""
    for problem in report.problems:
        yield Note([_PROBLEMS[problem.kind], *listing([name(row)] for row in problem.rows)])
    for role in reversed(ROLES):
        yield from failure_notes(f"The {role}", ((row.name, row.side(role).failure) for row in report.rows))
        flaky = ((row.name, row.side(role).flaky) for row in report.rows)
        yield from failure_notes(f"The {role} is flaky. It worked on a retry, but once", flaky)
    uncompared = [[name(row.name)] for row in rows if row.is_speed_undecided and row.base.failure and not row.base.rate]
    if uncompared and not report.problems:
        yield Note(["No slowdown can be excluded for ", *listing(uncompared), ", which the base doesn't run."])
    if report.lfs_pointers:
        pointers = listing([Quoted(path)] for path in report.lfs_pointers)
        yield Note(["Both sides have a Git LFS pointer in place of ", *pointers, "."])
    for row in rows:
        for sentence in (*_on_speed(row, report.plan), *_on_accuracy(row), *_on_costs(row)):
            yield Note([name(row.name), *sentence])
        yield from cause_notes(row)
    yield from missing_cause_notes(report)
    if lone := [[name(row.name)] for row in report.rows if row.head.check and row.head.check.one_input_set]:
        yield Note(
            ["Stale outputs can't be seen, so give two `inputs` with different answers to ", *listing(lone), "."]
        )
    if report.dependency_changes:
        changes: Iterator[Line] = (
            [name(change.name), " ", name(change.base or "absent"), " → ", name(change.head or "absent")]
            for change in report.dependency_changes
        )
        yield Note(["Dependencies differ: ", *listing(changes, most=30), "."])


def failure_notes(who: str, failures: Iterable[tuple[str, Failure | None]]) -> Iterator[Note]:
    """Rows that failed in the same way share one note and one log."""
    groups: dict[tuple[str, str], list[tuple[str, Failure]]] = defaultdict(list)
    for row, failure in failures:
        if failure:
            groups[failure.stage, failure.message].append((row, failure))
    for (stage, message), group in groups.items():
        rows = [] if stage == "build" else [" ", *listing([name(row)] for row, _ in group)]
        yield Note([f"{who} failed to {stage}", *rows, ": ", Quoted(message)], group[0][1].log)


def reproduce_command(plan: Plan, rows: Sequence[str]) -> str:
    """`rows` are names or globs; with none, it runs the whole suite."""
    steps, sides = [], [side.commit[:12] for side in (plan.base, plan.head) if side.commit and not side.edited]
    if plan.merged and plan.head.commit != plan.merged[-1]:  # only the machine that measured had the merge
        steps = [f"git fetch origin {' '.join(plan.merged)}", f"git checkout --detach {plan.merged[0][:12]}"]
        steps += [f"git merge --no-ff --no-edit {commit[:12]}" for commit in plan.merged[1:]]
        sides = ["HEAD^", "HEAD"]
    words = ["perfbot", "compare", *sides]
    models = ",".join(dict.fromkeys(row.removesuffix(ADDED_SUFFIX) for row in rows))
    words += ["--suite", plan.suite, *(["--models", models] if models else [])]
    words += ["--resolution", figures.resolution(plan.resolution)]
    for role in ROLES:
        for key, value in plan.side(role).overrides.items():
            words += [f"--{role}-option", format_option(key, value)]
    return " && ".join([*steps, shlex.join(words)])


def costs_past_limits(row: RowResult) -> list[Cost]:
    return [*row.risen_costs, "kernels"] if row.more_kernels else row.risen_costs


def cost_text(costs: Costs | None, cost: Cost) -> str:
    if costs is None or (value := getattr(costs, cost)) is None:
        return figures.ABSENT
    match cost:
        case "compile_seconds":
            return f"{value:.1f} s"
        case "peak_bytes" | "running_bytes":
            return f"{value / 2**20:.0f} MB"
        case "leaked_bytes":
            return f"{value / 2**20:.1f} MB" if value >= 2**20 else f"{value / 2**10:.1f} KB"
        case "leaked_handles":
            return f"{value:.3g}"
    return str(value)


def _on_speed(row: RowResult, plan: Plan) -> Iterator[list[Span]]:
    if row.skipped:
        yield [f" was skipped: it needs {figures.counted(row.threads, 'core')}, more than the machine can give."]
    elif row.speed == "inconclusive" and not row.head.flaky:
        excluded = "Nothing can be excluded"
        if row.interval:
            worst = math.ceil(-row.interval[0] * 1000) / 10
            excluded = f"A slowdown of more than {worst:g}% is excluded" if worst > 0 else "A slowdown is excluded"
        cause = "the base failed" if row.base.failure else "time ran out"
        yield [f" is undecided: {cause} at launch {row.launches}. {excluded}."]
    elif row.metric == "total" and row.speed in ("slower", "faster") and row.change:
        typical = row.typical_change or 0
        if math.log1p(typical) / math.log1p(row.change) < _TYPICAL_SHARE:
            yield [f" is {row.speed} in total time. Its typical call doesn't show that, so look for stalls."]


def _on_accuracy(row: RowResult) -> Iterator[list[Span]]:
    if not (check := row.head.check):
        return
    if check.random:
        yield [
            " draws random numbers, and the reference disagrees with itself on ",
            *listing([Quoted(output)] for output in check.random),
            ". There, only the shape, finiteness and scale are checked.",
        ]
    if overwrites := new_overwrites(row.base.check, check):
        yield [f" writes into {' and '.join(_OVERWRITES[what] for what in overwrites)}, which the base doesn't."]
    if row.unchecked_outputs:
        outputs = listing([Quoted(output)] for output in row.unchecked_outputs)
        yield [" can't be checked: both sides give the wrong shape or type, or no finite value, for ", *outputs, "."]
    if row.accuracy not in ("broken", "drifted"):
        return
    if check.stale:
        yield [" returns stale outputs: a call gave the answer to another input."]
    elif is_unsteady(check, row.tolerance) or (row.accuracy == "drifted" and check.variation):
        yield [f" varies from call to call on the same input, by {figures.error(check.variation)}."]
    elif row.accuracy == "drifted" or check.error > row.tolerance:
        state = " is wrong" if row.accuracy == "broken" else " has drifted"
        yield [f"{state}: output ", Quoted(check.output), _fault(row, check), _extent(row, check)]


def _fault(row: RowResult, check: OutputCheck) -> str:
    if check.error >= UNCOMPARABLE:
        return " is missing, or has the wrong shape, type or non-finite values."
    if check.output in check.random:
        return " is unlike any of the reference's draws."
    return f" is off by {figures.error(check.error, 2)}, with a limit of {figures.error(row.tolerance, 2)}."


def _extent(row: RowResult, check: OutputCheck) -> str:
    """What sets the head apart from a base whose error is about as large."""
    if row.accuracy == "drifted" and (distance := check.from_base.get(check.output)):
        return f" It is {figures.error(distance, 2)} from the base's."
    old, new = row.base.check and row.base.check.wrong_shares.get(check.output), check.wrong_shares.get(check.output)
    return f" {100 * new[0]:.3g}% of its values are wrong (was {100 * old[0]:.3g}%)." if old and new else ""


def _on_costs(row: RowResult) -> Iterator[list[Span]]:
    for cost in costs_past_limits(row):
        old, new = cost_text(row.base.costs, cost), cost_text(row.head.costs, cost)
        yield [f": {COST_TITLES[cost].lower()} rose from {old} to {new}, which is past the limit."]
