"""Tunes a model: rounds of trials in a child process, then a verdict on the whole model."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from compiler.ir.graph import Array
from compiler.kernels.knobs import TuningTask
from compiler.pipeline import Job
from compiler.records import Records, write_records
from compiler.runtime.cache import entry_path
from compiler.runtime.executable import Executable
from compiler.tuning.bench import Bench, Variant
from compiler.tuning.isolation import CrashError, end_after, in_child
from compiler.tuning.search import Search, Space
from compiler.tuning.trials import Candidate, Journal, Results, Trial
from compiler.tuning.verdict import Verdict, judge

_ROUND = 16  # candidates, each for another task
PATIENCE = 60.0  # seconds for a candidate, on top of a multiple of the model's time


@dataclass(frozen=True)
class Budget:
    seconds: float
    trials: float  # either may be infinite


@dataclass(frozen=True)
class Progress:
    trials: int  # of this run
    earlier_trials: int
    done: float  # the share of the budget; at 1, the whole model is being judged
    speedup: float  # of the whole model over the cost model's schedules, as the trials suggest


@dataclass(frozen=True)
class Outcome:
    trials: list[Trial]  # of this run
    verdict: Verdict


@dataclass(frozen=True)
class _Survey:
    steps: Mapping[TuningTask, list[int]]
    shares: Mapping[TuningTask, float]  # of the model's time
    model_seconds: float


@dataclass(frozen=True)
class _Running:
    """If the child dies now, these are to blame."""

    candidates: Sequence[Candidate]


def tune(
    job: Job, inputs: Mapping[str, Array], space: Space, budget: Budget, show: Callable[[Progress], None]
) -> Outcome:
    """Goes on from the trials of earlier runs, and writes the records if the model gets faster."""
    start = time.monotonic()
    if job.options.records and not job.options.records.exists():
        job.options.records.touch()
    job, artifact = job.attempt(inputs, Job.artifact)
    arrays = [inputs[name] for name in job.types]
    Executable(artifact).run(arrays)  # bad inputs are refused here, and not blamed on a candidate
    del artifact
    journal = Journal(entry_path(job.key + repr(job.records.machine), ".trials"))
    earlier, results, survey = len(journal.trials), Results(journal.trials), _Survey({}, {}, 0)

    def report(done: float) -> None:
        saved = sum(
            share * -math.expm1(-results.gain(results.ranking(task)[0])) for task, share in survey.shares.items()
        )
        show(Progress(len(journal.trials) - earlier, earlier, min(done, 1), 1 / (1 - saved)))

    def note(trial: Trial) -> None:
        journal.add(trial)
        results.add(trial)
        report(max((time.monotonic() - start) / budget.seconds, (len(journal.trials) - earlier) / budget.trials))

    while True:
        running: Sequence[Candidate] = ()
        left = budget.trials - (len(journal.trials) - earlier)
        try:
            for message in in_child(partial(_search, job, arrays, space, results, start + budget.seconds, left)):
                match message:
                    case _Survey():
                        survey = message
                    case _Running():
                        running = message.candidates
                    case Trial():
                        note(message)
            break
        except CrashError as crash:
            if not running:
                raise CrashError(f"the search could not go on: {crash}") from None
            for candidate in running:
                note(candidate.trial(failure=str(crash)))
    report(1)
    verdict = _verdict(job, arrays, survey, results, seconds=min((time.monotonic() - start) / 8, 15))
    if not verdict.refusal:
        write_records(
            job.options.records, Records(job.records.machine, {one.task: one.settings for one in verdict.tasks})
        )
    return Outcome(journal.trials[earlier:], verdict)


def _verdict(job: Job, inputs: Sequence[Array], survey: _Survey, results: Results, seconds: float) -> Verdict:
    winners = {task: results.ranking(task)[0].settings for task in survey.steps if results.gains[task]}

    def work() -> Iterator[Verdict]:
        end_after(10 * PATIENCE + 1000 * survey.model_seconds)
        yield judge(job, inputs, survey.steps, winners, seconds)

    try:
        (verdict,) = in_child(work)
    except CrashError as crash:
        raise CrashError(f"nothing was kept, because the tuned model could not be timed: {crash}") from None
    return verdict


def _search(
    job: Job, inputs: Sequence[Array], space: Space, results: Results, deadline: float, trials_left: float
) -> Iterator[_Survey | _Running | Trial]:
    bench = Bench(job, inputs)
    shares = {task: seconds / bench.model_seconds for task, seconds in bench.seconds.items()}
    yield _Survey(dict(bench.steps), shares, bench.model_seconds)
    search, spent = Search(space, results, bench.select), {task: len(results.gains[task]) for task in shares}
    while spent and trials_left > 0 and time.monotonic() < deadline:
        # A task gets trials in proportion to its time.
        claims = {task: shares[task] / (1 + count) for task, count in spent.items()}
        due = sorted(
            (task for task in claims if claims[task] > max(claims.values()) / 3), key=lambda task: -claims[task]
        )
        candidates = []
        for task in due[: int(min(_ROUND, trials_left))]:
            spent[task] += 1
            if candidate := search.next_candidate(task, Candidate.of(task, job.records.settings(task))):
                candidates.append(candidate)
            else:
                del spent[task]
        trials_left -= len(candidates)
        for message in _try(bench, candidates):
            end_after(PATIENCE + 100 * bench.model_seconds)
            if isinstance(message, Trial):
                results.add(message)
            yield message
        end_after(0)


def _try(bench: Bench, candidates: list[Candidate]) -> Iterator[_Running | Trial]:
    variants: dict[Candidate, Variant] = {}
    fault_of = bench.checker()
    for candidate in sorted(candidates, key=lambda candidate: bench.tried_on[candidate.task]):
        yield _Running([candidate])
        try:
            variant = bench.load(candidate)
        except Exception as error:  # whatever a generator or LLVM makes of settings that it has never met
            yield candidate.trial(failure=f"it does not compile: {error!r:.200}")
            continue
        if fault := fault_of(variant):
            yield candidate.trial(failure=fault)
        else:
            variants[candidate] = variant
    yield _Running(list(variants))
    speedups = bench.speedups(variants) if variants else []
    yield _Running(())
    yield from map(Candidate.trial, variants, speedups)
