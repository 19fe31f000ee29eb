"""From the samples of one or more shards to a report."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from bot.core.plan import ROLES, PlannedRow, Role
from bot.core.samples import OutputCheck, RowSamples, Samples
from bot.judge.accuracy import deciding_checks, judge_accuracy, worst_check
from bot.judge.causes import find_cause
from bot.judge.costs import FAILING_COSTS, costs_of, risen_costs
from bot.judge.estimates import Estimate, mean_seconds, typical_ratio, typical_seconds
from bot.judge.results import DependencyChange, GeometricMean, Problem, Report, RowResult, SideResult, Speed, Verdict
from bot.judge.speed import Decision, decide_geometric_mean, decide_row


def judge(shards: Sequence[Samples]) -> Report:
    """The whole report, which needs every planned row exactly once."""
    return _judge(shards, None)


def judge_shard(samples: Samples) -> Report:
    """Only the rows of this shard."""
    return _judge([samples], samples.shard if samples.plan.shards > 1 else None)


def _judge(given: Sequence[Samples], only_shard: int | None) -> Report:
    plan = given[0].plan
    expected = plan.rows_of(only_shard) if only_shard else plan.rows
    shards = [shard for shard in given if shard.plan == plan]
    measured = [row for shard in shards for row in shard.rows if row.skipped or row.failures or row.runs("head")]
    by_name = {row.name: row for row in measured}

    rows, estimates = [], list[Estimate]()
    for planned in expected:
        if row := by_name.get(planned.name):
            decision = decide_row(row, plan)
            rows.append(result := _judge_row(planned, row, decision))
            if decision.estimate and result.change is not None:
                estimates.append(decision.estimate)
    geometric_mean = None
    if estimates:
        mean, flagged = decide_geometric_mean(estimates, plan)
        geometric_mean = GeometricMean(change=mean.change, interval=mean.interval, flagged=flagged)

    problems = [Problem(kind="different-plan")] if len(shards) < len(given) else []
    problems += _miscounted(expected, measured)
    if not problems and all(row.speed in ("new", "unavailable") for row in rows):
        problems.append(Problem(kind="nothing-compared"))
    if not problems and (
        unbuilt := [row.name for row in rows if row.base.failure and row.base.failure.stage == "build"]
    ):
        problems.append(Problem(kind="unbuilt", rows=unbuilt))  # it built for other rows, so a machine is at fault
    return Report(
        verdict="error" if problems else _verdict(rows, geometric_mean),
        rows=rows,
        geometric_mean=geometric_mean,
        problems=problems,
        dependency_changes=list(dict.fromkeys(change for shard in shards for change in _dependency_changes(shard))),
        lfs_pointers=sorted({path for shard in shards for path in shard.lfs_pointers}),
        plan=plan,
        shard=only_shard,
        machines=list(dict.fromkeys(each for shard in shards for each in (*shard.earlier_machines, shard.machine))),
        seconds=max(shard.seconds for shard in shards),
    )


def _miscounted(expected: Sequence[PlannedRow], measured: Sequence[RowSamples]) -> Iterator[Problem]:
    counts = Counter(row.name for row in measured)
    if missing := [row.name for row in expected if row.name not in counts]:
        yield Problem(kind="missing", rows=missing)
    if repeated := [name for name, count in counts.items() if count > 1]:
        yield Problem(kind="repeated", rows=repeated)
    if unplanned := sorted(counts.keys() - {row.name for row in expected}):
        yield Problem(kind="unplanned", rows=unplanned)


def _verdict(rows: Sequence[RowResult], geometric_mean: GeometricMean | None) -> Verdict:
    found = {row.speed for row in rows} | {row.accuracy for row in rows} | {geometric_mean and geometric_mean.flagged}
    if "slower" in found or any(row.is_regression for row in rows):
        return "regression"
    if any(row.is_undecided for row in rows):
        return "inconclusive"
    return "improvement" if found & {"faster", "fixed"} else "ok"


def _speed(row: RowSamples, decision: Decision) -> Speed:
    if row.skipped:
        return "unavailable"
    if "base" in row.failures and not row.runs("base"):
        return "unavailable" if "head" in row.failures else "new"
    if "head" in row.failures:
        return "inconclusive" if "base" in row.failures else "failed"
    if "head" in row.flaky and decision.change != "slower":
        return "inconclusive"
    return decision.change  # also when the base failed after working: that excuses nothing


def _judge_row(planned: PlannedRow, row: RowSamples, decision: Decision) -> RowResult:
    speed = _speed(row, decision)
    estimate = decision.estimate if speed == decision.change or (speed == "inconclusive" and not row.failures) else None
    typical = [typical_ratio(launch) for launch in row.launches if launch.paired]
    checks = deciding_checks(worst_check(row.runs("base")), worst_check(row.runs("head")), planned.tolerance)
    base, head = (_side_result(planned, row, role, decision, check) for role, check in zip(ROLES, checks, strict=True))
    risen = risen_costs(row)
    seconds: dict[Role, float] | None = None
    if estimate and base.rate:  # the paired estimate is far steadier than two separate averages
        head = head.model_copy(update={"rate": base.rate * (1 + estimate.change)})
        if speed in ("slower", "faster"):
            seconds = {"base": planned.batch / base.rate, "head": planned.batch / base.rate * math.exp(-estimate.mean)}
    return RowResult(
        name=row.name,
        speed=speed,
        change=estimate.change if estimate else None,
        interval=estimate.interval if estimate else None,
        metric=decision.metric,
        typical_change=math.expm1(statistics.median(typical)) if estimate else None,
        accuracy=judge_accuracy(base.check, head.check, planned.tolerance),
        batch=planned.batch,
        threads=planned.threads,
        tolerance=planned.tolerance,
        launches=len(row.launches),
        skipped=row.skipped,
        risen_costs=[cost for cost in risen if cost in FAILING_COSTS],
        more_kernels="kernels" in risen,
        cause=find_cause(row, planned.tolerance, seconds),
        base=base,
        head=head,
    )


def _side_result(
    planned: PlannedRow, row: RowSamples, role: Role, decision: Decision, check: OutputCheck | None
) -> SideResult:
    runs, failure = row.runs(role), row.failures.get(role)
    if not runs:
        return SideResult(failure=failure)
    seconds = typical_seconds if decision.metric == "typical" else mean_seconds
    rate = planned.batch / statistics.geometric_mean(seconds(run.turns) for run in runs)
    return SideResult(rate=rate, check=check, costs=costs_of(row, role), failure=failure, flaky=row.flaky.get(role))


def _dependency_changes(samples: Samples) -> Iterator[DependencyChange]:
    base, head = samples.builds.get("base"), samples.builds.get("head")
    if base and head and base.dependencies and head.dependencies:
        for name in sorted(base.dependencies.keys() | head.dependencies.keys()):
            if (old := base.dependencies.get(name)) != (new := head.dependencies.get(name)):
                yield DependencyChange(name=name, base=old, head=new)
