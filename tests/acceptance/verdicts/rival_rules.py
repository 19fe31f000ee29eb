"""Other tools' rules on the noise that perfbot is replayed on: `python -m tests.acceptance.verdicts.rival_rules`.

The rules are reconstructed, and none of the tools is run. A rule that keeps the sides apart takes each of its
processes from another launch. Given more time, a rule pools more processes; a stored base costs it nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.stats import mannwhitneyu, trim_mean

from tests.acceptance.verdicts.replay_noise import REPORTS, ROWS, recording, replays, share, trace

SLOWDOWN = 0.03
LAUNCHES = (*range(1, 21), 24, 28, 32, 40, 50, 64, 80, 100, 140, 200)
AS_SHIPPED = 0  # in place of a number of launches

# From the trace, the launches' worth of time, the head's slowdown and a number of rows: for each row the change that
# the rule sees (head time over base time, minus one), and whether the rule's test of significance passes.
Observe = Callable[[np.ndarray, int, float, int], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Rule:
    observe: Observe
    threshold: float


def draw(values: np.ndarray, rows: int, count: int, seed: int) -> np.ndarray:
    return values[np.random.default_rng(seed).integers(len(values), size=(rows, count))]


def processes(times: np.ndarray) -> np.ndarray:
    """Shaped (process, round, call)."""
    return np.concatenate([times[:, :, 0], times[:, :, 1]])


def against_stored(summarise: Callable[[np.ndarray], np.ndarray]) -> Observe:
    def observe(times: np.ndarray, launches: int, slowdown: float, rows: int) -> tuple[np.ndarray, np.ndarray]:
        values = summarise(processes(times).reshape(2 * len(times), -1))
        base, head = (draw(values, rows, max(1, 2 * launches), seed).mean(axis=1) for seed in (0, 1))
        return head * (1 + slowdown) / base - 1, np.ones(rows, bool)

    return observe


def asv(times: np.ndarray, launches: int, slowdown: float, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """As shipped, two processes a side and five samples from each."""
    turns = processes(times).mean(axis=2)
    samples = np.median(turns.reshape(len(turns), 5, -1), axis=2) if launches else turns[:, :5]
    base, head = (draw(samples, rows, launches or 2, seed).reshape(rows, -1) for seed in (0, 1))
    head = head * (1 + slowdown)
    change, significant = np.median(head, axis=1) / np.median(base, axis=1) - 1, np.zeros(rows, bool)
    if (large := change > RULES["asv"].threshold).any():
        significant[large] = mannwhitneyu(head[large], base[large], axis=1, method="asymptotic").pvalue < 0.002
    return change, significant


def tango(times: np.ndarray, launches: int, slowdown: float, rows: int) -> tuple[np.ndarray, np.ndarray]:
    turns = np.concatenate([times, times[:, :, ::-1]]).sum(axis=3)
    gaps = turns[:, :, 1] * (1 + slowdown) - turns[:, :, 0]
    moments = np.stack([gaps.mean(axis=1), (gaps**2).mean(axis=1), turns[:, :, 0].mean(axis=1)], axis=1)
    gap, square, base = draw(moments, rows, launches or 1, 0).mean(axis=1).T
    return gap / base, gap / np.sqrt((square - gap**2) / (turns.shape[1] * (launches or 1))) >= 2.6


RULES = {
    "migraphx-bot": Rule(against_stored(lambda calls: trim_mean(calls[:, :100], 0.25, axis=1)), 1 / 0.95 - 1),
    "asv": Rule(asv, 0.1),
    "github-action-benchmark": Rule(against_stored(lambda calls: calls.mean(axis=1)), 1.0),
    "tango": Rule(tango, 0.01),
}


def rates(rule: Rule, times: np.ndarray, launches: int, allowed_alarms: float | None = None) -> tuple[float, float]:
    """False alarms and slowdowns caught. With `allowed_alarms`, under the best threshold that hindsight can set."""
    same, same_significant = rule.observe(times, launches, 0, REPORTS * ROWS)
    slower, slower_significant = rule.observe(times, launches, SLOWDOWN, REPORTS)
    if allowed_alarms is None:
        alarms, caught = (same > rule.threshold) & same_significant, (slower > rule.threshold) & slower_significant
    else:
        threshold = np.quantile(same.reshape(REPORTS, ROWS).max(axis=1), 1 - allowed_alarms, method="higher")
        alarms, caught = same > threshold, slower > threshold
    return float(alarms.reshape(REPORTS, ROWS).any(axis=1).mean()), float(caught.mean())


def launches_needed(rule: Rule, times: np.ndarray, goal: tuple[float, float], *, tuned: bool) -> str:
    if not tuned and rule.threshold > SLOWDOWN:
        return "never"
    for launches in LAUNCHES:
        alarms, caught = rates(rule, times, launches, goal[0] if tuned else None)
        if alarms <= goal[0] and caught >= goal[1]:
            return str(launches)
    return f"over {LAUNCHES[-1]}"


def main() -> None:
    def pair(found: tuple[float, float]) -> str:
        return f"{found[0]:.1%} / {found[1]:.1%}"

    print("| Noise | Rule | As shipped | Equal time | Launches to match | Tuned: to match | Tuned: to 1% / 95% |")
    print("|:--|:--" + "|--:" * 5 + "|")
    for name in ("quiet", "busy"):
        noise, times = recording(name), trace(name)
        same = replays(noise, noise, SLOWDOWN)
        ours = fmean(run.flagged for run in same), share(replays(noise.slowed(SLOWDOWN), noise, SLOWDOWN), "slower")
        launches = float(np.mean([run.launches for run in same]))
        print(f"| {name} | perfbot | {pair(ours)} | {pair(ours)} | {launches:.1f} | | |")
        for title, rule in RULES.items():
            cells = (
                pair(rates(rule, times, AS_SHIPPED)),
                pair(rates(rule, times, int(np.ceil(launches)))),
                launches_needed(rule, times, ours, tuned=False),
                launches_needed(rule, times, ours, tuned=True),
                launches_needed(rule, times, (0.01, 0.95), tuned=True),
            )
            print(f"| {name} | {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
