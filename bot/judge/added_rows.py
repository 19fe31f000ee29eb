"""Rows that the head adds to the suite, or edits. They can fail it, and can't make up for a row of the base."""

from collections.abc import Sequence
from pathlib import Path

from bench_suite.cache import file_sha256
from bench_suite.errors import SuiteError
from bench_suite.sources import SKELETON_SUFFIX, locate_source, zoo_names
from bench_suite.suites import ZOO_PREFIX, Row
from bot.core.plan import ADDED_SUFFIX
from bot.core.samples import RowSamples, Samples
from bot.judge.accuracy import judge_accuracy
from bot.judge.results import GOOD_VERDICTS, Report, RowResult
from bot.judge.verdicts import judge, judge_shard


def added_rows(base_rows: Sequence[Row], head_rows: Sequence[Row], head_checkout: Path) -> list[Row]:
    """Still under their names in the suite."""
    base = {row.name: row for row in base_rows}
    for row in head_rows:
        paths = (*row.inputs, row.source) if row.is_local else row.inputs
        if not all(Path(path).resolve().is_relative_to(head_checkout.resolve()) for path in paths) and (
            base.get(row.name) != row
        ):
            raise SuiteError(f"{row.name}: the head's suite names a file outside the repository")
    return changed_rows(base_rows, head_rows, head_checkout)


def changed_rows(base_rows: Sequence[Row], head_rows: Sequence[Row], head_checkout: Path) -> list[Row]:
    base = {row.name: row for row in base_rows}
    return [
        row
        for row in head_rows
        if not _needs_newer_zoo(row, head_checkout)
        and (row.name not in base or _content(row) != _content(base[row.name]))
    ]


def marked(row: Row) -> Row:
    return row.model_copy(update={"name": row.name + ADDED_SUFFIX})


def judge_with_added_rows(shards: Sequence[Samples], *, one_shard: bool = False) -> Report:
    def judged(given: Sequence[Samples]) -> Report:
        return judge_shard(given[0]) if one_shard else judge(given)

    whole = judged(shards)
    added = {row.name: _without_excuses(row) for row in whole.rows if row.name.endswith(ADDED_SUFFIX)}
    if not added or len(added) == len(whole.plan.rows):
        return whole
    of_base = judged([_set_aside(shard) for shard in shards])
    verdict = "error" if whole.problems else of_base.verdict
    if verdict != "error" and any(row.is_regression for row in added.values()):
        verdict = "regression"
    elif verdict in GOOD_VERDICTS and any(row.is_undecided for row in added.values()):
        verdict = "inconclusive"
    rows = [added.get(row.name, row) for row in whole.rows]
    return of_base.model_copy(update={"verdict": verdict, "rows": rows, "problems": whole.problems or of_base.problems})


def _set_aside(shard: Samples) -> Samples:
    """So that added rows are no part of the geometric mean, nor stand in for a base that compared nothing."""
    rows = [RowSamples(name=row.name, skipped=True) if row.name.endswith(ADDED_SUFFIX) else row for row in shard.rows]
    return shard.model_copy(update={"rows": rows})


def _without_excuses(row: RowResult) -> RowResult:
    """That the base fails a row too is no excuse for the head that brings it."""
    failed = row.speed == "unavailable" and row.head.failure
    broken = judge_accuracy(None, row.head.check, row.tolerance) == "broken"
    changes = {"speed": "failed" if failed else row.speed, "accuracy": "broken" if broken else row.accuracy}
    return row.model_copy(update=changes)


def _content(row: Row) -> Row:
    """With hashes in place of paths, which differ between checkouts."""

    def digest(path: Path) -> str:
        return file_sha256(path) if path.is_file() else "missing"

    source = row.source
    if row.is_local and Path(source).is_file():
        located = locate_source(row)
        source = " ".join(map(digest, (located.path, *located.external_data)))
    return row.model_copy(update={"source": source, "inputs": tuple(digest(Path(path)) for path in row.inputs)})


def _needs_newer_zoo(row: Row, checkout: Path) -> bool:
    """In perfbot's added repository, the head may add a model to the zoo, which the base's bot can't make."""
    name = row.source.removeprefix(ZOO_PREFIX)
    is_new = row.source.startswith(ZOO_PREFIX) and name not in zoo_names()
    return is_new and (checkout / "bench_suite/skeletons" / f"{name}{SKELETON_SUFFIX}").is_file()
