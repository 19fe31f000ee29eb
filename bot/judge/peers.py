"""The races against each peer, side by side."""

from collections.abc import Sequence
from typing import Literal

from bot.core.plan import Record
from bot.core.samples import Failure, Machine, Samples
from bot.judge.accuracy import Accuracy, is_unsteady, judge_accuracy
from bot.judge.results import RowResult
from bot.judge.verdicts import judge


class PeerResult(Record):
    rate: float | None
    ratio: float | None  # our throughput over the peer's
    interval: tuple[float, float] | None
    accuracy: Accuracy
    failure: Failure | None


class PeerRow(Record):
    name: str
    batch: int
    threads: int
    skipped: bool
    rate: float | None
    ratio: float | None  # to the faster peer
    accuracy: Accuracy
    error: float | None
    compile_seconds: float | None
    failure: Failure | None
    peers: dict[str, PeerResult]


class PeersReport(Record):
    verdict: Literal["ok", "regression", "error"]  # being slower than a peer is a figure, not a fault
    rows: list[PeerRow]
    versions: dict[str, str]
    machine: Machine
    seconds: float


def judge_peers(races: Sequence[Samples]) -> PeersReport:
    """Each race has one peer as its base, and the same head and rows."""
    peers = [race.plan.base.backend for race in races]
    by_row = zip(*(judge([race]).rows for race in races), strict=True)
    rows = [_row(dict(zip(peers, results, strict=True))) for results in by_row]
    wrong = any(row.failure or row.accuracy == "broken" for row in rows)
    return PeersReport(
        verdict="error" if not any(row.ratio for row in rows) else "regression" if wrong else "ok",
        rows=rows,
        versions={name: version for race in races for name, version in race.builds["base"].dependencies.items()},
        machine=races[0].machine,
        seconds=sum(race.seconds for race in races),
    )


def _row(results: dict[str, RowResult]) -> PeerRow:
    ours = [result.head for result in results.values()]
    hardest = min(results.values(), key=lambda result: (result.change is None, result.change))
    checks = [side.check for side in ours if side.check]
    check = max(checks, key=lambda check: (is_unsteady(check, hardest.tolerance), check.error), default=None)
    cold = next((side.costs for side in ours if side.costs), None)  # later races find the model compiled
    return PeerRow(
        name=hardest.name,
        batch=hardest.batch,
        threads=hardest.threads,
        skipped=hardest.skipped,
        rate=hardest.head.rate,
        ratio=_peer(hardest).ratio,
        accuracy=judge_accuracy(None, check, hardest.tolerance),
        error=check.error if check else None,
        compile_seconds=cold.compile_seconds if cold else None,
        failure=next(filter(None, (side.failure or side.flaky for side in ours)), None),
        peers={peer: _peer(result) for peer, result in results.items()},
    )


def _peer(result: RowResult) -> PeerResult:
    return PeerResult(
        rate=result.base.rate,
        ratio=None if result.change is None else 1 + result.change,
        interval=result.interval and (1 + result.interval[0], 1 + result.interval[1]),
        accuracy=judge_accuracy(None, result.base.check, result.tolerance),
        failure=result.base.failure,
    )
