"""The wording of a change's cause."""

from collections.abc import Iterator, Sequence

from bot.core.plan import ROLES
from bot.judge.causes import WRONG, Cause, PassChange
from bot.judge.results import Report, RowResult
from bot.judge.time_causes import KernelGroup, TimeCause
from bot.report import figures
from bot.report.page import Column, Line, Note, Quoted, Span, Table, listing, name

_COLUMNS = (Column("Where", "left"), Column("Old"), Column("New"), Column("Change", "left"))


def cause_notes(row: RowResult) -> Iterator[Note]:
    if not (cause := row.cause):
        return
    passes = _passes(cause.passes)
    if row.speed in ("slower", "faster") and (cause.time or passes):
        yield _on_time(row, cause.time, passes)
        passes = []
    if row.accuracy in WRONG and (found := [*_on_wrong_values(cause), *passes]):
        yield Note([".", *found], title=_why(row, "is wrong" if row.accuracy == "broken" else "has drifted"))
    elif passes:
        yield Note([".", *passes], title=_why(row, "has changed"))
    for role, failure in cause.hook_failures.items():
        yield Note(
            [f"The {role} failed while its hooks were asked about ", name(row.name), ": ", Quoted(failure.message)]
        )


def missing_cause_notes(report: Report) -> Iterator[Note]:
    changed = [row for row in report.rows if row.speed in ("slower", "faster") or row.accuracy in WRONG]
    left_out = [[name(row.name)] for row in changed if not (row.cause or row.base.failure or row.head.failure)]
    if left_out and any(row.cause for row in changed):
        yield Note(["There was no time to look for the cause in ", *listing(left_out), "."])
    timed = [row for row in changed if row.cause and row.speed in ("slower", "faster")]
    if any(row.head.costs and row.head.costs.kernels is None for row in timed):
        yield Note(["If the backend had a working ", Quoted("profile"), " hook, this would say which kernels changed."])


def _why(row: RowResult, what: str) -> Line:
    return ["Why ", name(row.name), f" {what}"]


def _on_time(row: RowResult, time: TimeCause | None, passes: Line) -> Note:
    title = _why(row, f"is {row.speed}")
    if not time:
        return Note([".", *passes], title=title)
    added = time.added_seconds

    def amount(seconds: float, sign: str = "") -> str:
        return figures.call_time(seconds, added, sign)

    # The profile is another measurement than the race, so it may find more than the race did.
    is_left = time.unexplained_seconds * added > 0
    left = f"{amount(abs(time.unexplained_seconds))} unexplained" if is_left else "all explained"
    line: list[Span] = [f" ({amount(added, '+')} a call, {left}).", *passes]
    if time.families:
        families = ([f"{amount(family.added_seconds, '+')} in ", *_kernels(family)] for family in time.families)
        line += [" Time: ", *listing(families, most=3, separator="; "), "."]
    else:
        line.append(" No kernel's usual time changed, so look at what runs around the kernels.")
    rows: list[list[Line]] = [
        [
            [Quoted(place.name)],
            *([figures.call_time(place.seconds[role], place.added_seconds)] for role in ROLES),
            _kernels(place),
        ]
        for place in time.places
    ]
    return Note(line, table=Table(_COLUMNS, rows) if rows else None, title=title)


def _kernels(place: KernelGroup) -> list[Span]:
    def side(count: int, kinds: Sequence[str]) -> list[Span]:
        listed = listing(([Quoted(kind)] for kind in kinds), most=3)
        if len(kinds) > 1:
            return [f"{count} kernels (", *listed, ")"]
        return [f"{count} ", *listed, " kernel" + "s" * (count != 1)]

    old, new = (side(place.kernels[role], place.kinds[role]) for role in ROLES)
    if not place.kernels["base"]:
        return [*new, ", new"]
    if not place.kernels["head"]:
        return [*old, ", now gone"]
    return old if old == new else [*old, " → ", *new]


def _passes(changes: Sequence[PassChange]) -> list[Span]:
    lines: Iterator[Line] = (
        [Quoted(each.name), f" fired {figures.counted(each.head, 'time')} (was {each.base})"] for each in changes
    )
    return [" ", *listing(lines, most=4), "."] if changes else []


def _on_wrong_values(cause: Cause) -> list[Span]:
    line: list[Span] = []
    if cause.mended_by:
        line += [" It is mended with ", *listing([Quoted(each)] for each in cause.mended_by), " disabled."]
    elif cause.mended_by is not None:
        line.append(" Disabling passes doesn't mend it.")
    if node := cause.wrong_node:
        line += [
            f" The values first stray {'at' if node.inputs_are_right else 'at or before'} node ",
            Quoted(node.name),
        ]
        line += [" (", name(node.op), ")"]
        if cause.wrong_kernel:
            line += [", in a ", Quoted(cause.wrong_kernel), " kernel"]
        line.append(f", by {figures.error(node.error)}.")
    return line
