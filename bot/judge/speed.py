"""The sequential test on a row's launches, and the test on the geometric mean of all rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bot.core.plan import Plan
from bot.core.samples import RowSamples
from bot.judge.estimates import Estimate, average, total_ratio, typical_ratio

Change = Literal["unchanged", "faster", "slower", "inconclusive"]
Metric = Literal["typical", "total"]

_FIRST_LOOK = 4  # launches; fewer say too little about their own spread
_FIRST_LOOK_FOR_RATIO = 3

# How the report's false-alarm budget is shared. The rows split their part evenly. The rest is held back, as a
# t-test assumes normal noise, and on recorded noise it errs a little more often than it should.
_TYPICAL_SHARE, _TOTAL_SHARE, _GEOMETRIC_MEAN_SHARE = 0.4, 0.2, 0.05
_MISSED_STALLS = 0.02
_LEAST_SPREAD = 0.1  # of the resolution; a few launches that agree more closely may do so by luck


@dataclass(frozen=True)
class Decision:
    change: Change
    settled: bool  # no more launches are needed
    estimate: Estimate | None = None
    metric: Metric = "typical"  # what the estimate is of


def first_look(plan: Plan) -> int:
    return _FIRST_LOOK if plan.goal == "verdict" else _FIRST_LOOK_FOR_RATIO


def decide_row(row: RowSamples, plan: Plan) -> Decision:
    launches = [launch for launch in row.launches if launch.paired]
    typical, total = ([ratio(launch) for launch in launches] for ratio in (typical_ratio, total_ratio))
    return final_decision(typical, total, plan)


def decide(typical_ratios: Sequence[float], total_ratios: Sequence[float], plan: Plan) -> Decision:
    """One look, at one value of each metric for each launch. A row may be looked at after every launch."""
    launches, first = len(typical_ratios), first_look(plan)
    if launches < first:
        return Decision("inconclusive", False, Estimate.of(typical_ratios) if launches > 1 else None)
    typical, total = Estimate.of(typical_ratios), Estimate.of(total_ratios)
    resolution = math.log1p(plan.resolution)
    if plan.goal == "ratio":
        return Decision("inconclusive", typical.margin() <= resolution, typical)

    # Over all looks, (first - 1) / (n (n - 1)) sums to one, so sampling may stop at any launch.
    budget = plan.false_alarm_rate / len(plan.rows) * (first - 1) / (launches * (launches - 1))
    least_error = _LEAST_SPREAD * resolution / math.sqrt(launches)
    by_typical, by_total = (
        _shown(replace(metric, standard_error=max(metric.standard_error, least_error)), budget * share, resolution / 2)
        for metric, share in ((typical, _TYPICAL_SHARE), (total, _TOTAL_SHARE))
    )
    if by_typical == "slower":
        return Decision("slower", True, typical)
    if by_total == "slower":
        return Decision("slower", True, total, "total")
    if total.mean - total.margin() <= -resolution:  # stalls may yet cost more than the resolution
        if typical.mean - typical.margin() <= -resolution:
            return Decision("inconclusive", False, typical)
        return Decision("inconclusive", False, total, "total")
    if by_typical == "faster":
        return Decision("faster", True, typical)
    if by_total == "faster":
        return Decision("faster", True, total, "total")
    if abs(typical.mean) + typical.margin() < resolution:
        # While there is time, an estimate nearer to the resolution than to zero gets more launches. So does a total
        # that only just excludes it: that metric is looked at many times before it settles, and has heavy tails.
        near_zero = abs(typical.mean) < resolution / 2 and -resolution / 2 < total.mean < resolution
        return Decision("unchanged", near_zero and total.mean - total.margin(_MISSED_STALLS) > -resolution, typical)
    return Decision("inconclusive", False, typical)


def final_decision(typical_ratios: Sequence[float], total_ratios: Sequence[float], plan: Plan) -> Decision:
    """`decide`, but an unchanged row's estimate is of the launches up to the first look that settles it both ways.

    Only a slowdown has to be excluded, so a row that looks slow by chance is sampled until its luck turns, while one
    that looks fast stops at once. The mean of all launches would therefore lean towards a speed-up.
    """
    decision = decide(typical_ratios, total_ratios, plan)
    if decision.change != "unchanged":
        return decision
    swapped = [-ratio for ratio in typical_ratios], [-ratio for ratio in total_ratios]
    for count in range(first_look(plan), len(typical_ratios)):
        mirrored = decide(swapped[0][:count], swapped[1][:count], plan)
        if mirrored.settled and mirrored.change == "unchanged":
            if decide(typical_ratios[:count], total_ratios[:count], plan).settled:
                break  # the later launches were not taken because of what these showed
            return replace(decision, estimate=Estimate.of(typical_ratios[:count]))
    return decision


def decide_geometric_mean(estimates: Sequence[Estimate], plan: Plan) -> tuple[Estimate, Change | None]:
    """Slowdowns too small to flag any one row add up here."""
    mean = average(estimates)
    if len(estimates) == 1:
        return mean, None
    return mean, _shown(mean, plan.false_alarm_rate * _GEOMETRIC_MEAN_SHARE, math.log1p(plan.resolution) / 3)


def _shown(estimate: Estimate, error_rate: float, smallest: float) -> Change | None:
    if abs(estimate.mean) <= max(smallest, estimate.margin(error_rate)):
        return None
    return "faster" if estimate.mean > 0 else "slower"
