"""The sentences under the table: what went wrong, where, and how to see it again."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from bot.arguments import format_option
from bot.judge.accuracy import is_unsteady
from bot.judge.costs import Cost, Costs
from bot.judge.results import Report, RowResult
from bot.plan import OWN_SUFFIX, ROLES, Plan
from bot.report import figures
from bot.report.causes import cause_notes, missing_cause_notes
from bot.report.page import Line, Note, Quoted, Span, listing, name
from bot.samples import UNCOMPARABLE, Failure

COST_TITLES: dict[Cost, str] = {"compile_seconds": "Cold compile", "peak_bytes": "Peak memory", "kernels": "Kernels"}

_PROBLEMS = {
    "missing": "Rows are missing from the samples: ",
    "repeated": "Rows were measured more than once: ",
    "unplanned": "Rows are not in the plan: ",
    "different-plan": "Some samples belong to another comparison (other commits, rows or settings), and were left out.",
    "nothing-compared": "No row ran on the base, so nothing was compared.",
    "unbuilt": "Rows were not compared, as the base failed to build on their machine: ",
}


def notes(report: Report, rows: Sequence[RowResult]) -> Iterator[Note]:
    """`rows` are those with a finding, worst first."""
    for problem in report.problems:
        yield Note([_PROBLEMS[problem.kind], *listing([name(row)] for row in problem.rows)])
    for role in reversed(ROLES):
        yield from failure_notes(f"The {role}", ((row.name, row.side(role).failure) for row in report.rows))
    for row in rows:
        for sentence in (*_on_speed(row, report.plan), *_on_accuracy(row), *_on_costs(row)):
            yield Note([name(row.name), *sentence])
        yield from cause_notes(row)
    yield from missing_cause_notes(report)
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
    models = ",".join(dict.fromkeys(row.removesuffix(OWN_SUFFIX) for row in rows))
    words += ["--suite", plan.suite, *(["--models", models] if models else [])]
    words += ["--resolution", figures.resolution(plan.resolution)]
    for role in ROLES:
        for key, value in plan.side(role).overrides.items():
            words += [f"--{role}-option", format_option(key, value)]
    return " && ".join([*steps, shlex.join(words)])


def costs_past_limits(row: RowResult) -> list[Cost]:
    return [*row.risen_costs, "kernels"] if row.more_kernels else row.risen_costs


def cost_text(costs: Costs | None, cost: Cost) -> str:
    if costs is None:
        return figures.ABSENT
    if cost == "kernels":
        return figures.ABSENT if costs.kernels is None else str(costs.kernels)
    return f"{costs.compile_seconds:.1f} s" if cost == "compile_seconds" else f"{costs.peak_bytes / 2**20:.0f} MB"


def _on_speed(row: RowResult, plan: Plan) -> Iterator[list[Span]]:
    if row.skipped:
        yield [f" was skipped: it needs {figures.counted(row.threads, 'core')}, more than the machine can give."]
    elif row.speed == "inconclusive":
        excluded = "Nothing can be excluded"
        if row.interval:
            worst = math.ceil(-row.interval[0] * 1000) / 10
            excluded = f"A slowdown of more than {worst:g}% is excluded" if worst > 0 else "A slowdown is excluded"
        cause = "the base failed" if row.base.failure else "time ran out"
        yield [f" is undecided: {cause} at launch {row.launches}. {excluded}."]
    elif row.metric == "total" and row.speed in ("slower", "faster"):
        yield [f" is {row.speed} in total time. Its typical call doesn't show that, so look for stalls."]


def _on_accuracy(row: RowResult) -> Iterator[list[Span]]:
    check = row.head.check
    if not check or row.accuracy not in ("broken", "drifted"):
        return
    output: Line = ["output ", Quoted(check.output)]
    if check.stale:
        yield [" returns stale outputs: a call gave the answer to another input."]
    elif is_unsteady(check, row.tolerance) or (row.accuracy == "drifted" and check.variation):
        yield [f" varies from call to call on the same input, by {figures.error(check.variation)}."]
    elif check.error >= UNCOMPARABLE:
        yield [" is wrong: ", *output, " is missing, or has the wrong shape, type or non-finite values."]
    else:
        state = " is wrong: " if row.accuracy == "broken" else " has drifted: "
        yield [
            state,
            *output,
            f" is off by {figures.error(check.error, 2)}, with a limit of {figures.error(row.tolerance, 2)}.",
        ]


def _on_costs(row: RowResult) -> Iterator[list[Span]]:
    for cost in costs_past_limits(row):
        old, new = cost_text(row.base.costs, cost), cost_text(row.head.costs, cost)
        yield [f": {COST_TITLES[cost].lower()} rose from {old} to {new}, which is past the limit."]
