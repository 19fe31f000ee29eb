"""The measurements of a search, and the journal that lets it go on after a kill."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import PositiveFloat

from compiler.errors import InputError
from compiler.files import LINES_VERSION, Line, read_lines, replacing
from compiler.kernels.knobs import Setting, Settings, TuningTask
from compiler.records import StoredSettings

NOISE = 0.02  # of one trial's gain


@dataclass(frozen=True)
class Candidate:
    task: TuningTask
    knobs: tuple[tuple[str, Setting], ...] = ()  # the cost model sets the others

    @staticmethod
    def of(task: TuningTask, settings: Settings) -> "Candidate":
        return Candidate(task, tuple(sorted(settings.items())))

    @property
    def settings(self) -> dict[str, Setting]:
        return dict(self.knobs)

    def trial(self, speedup: float = 1.0, failure: str | None = None) -> "Trial":
        return Trial(version=LINES_VERSION, task=self.task, settings=self.settings, speedup=speedup, failure=failure)


class Trial(Line, frozen=True):
    task: TuningTask
    settings: StoredSettings
    speedup: PositiveFloat  # over the cost model's schedule
    failure: str | None


class Results:
    """A gain is the logarithm of a speedup. A failure's is minus infinity."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        self.gains: defaultdict[TuningTask, dict[Candidate, list[float]]] = defaultdict(dict)
        for trial in trials:
            self.add(trial)

    def add(self, trial: Trial) -> None:
        gain = -math.inf if trial.failure else math.log(trial.speedup)
        self.gains[trial.task].setdefault(Candidate.of(trial.task, trial.settings), []).append(gain)

    def count(self, candidate: Candidate) -> int:
        return len(self.gains[candidate.task].get(candidate, ()))

    def gain(self, candidate: Candidate) -> float:
        """A cautious estimate: of many candidates, the one that looks best has usually been lucky too."""
        if not candidate.knobs:
            return 0.0
        gains = self.gains[candidate.task][candidate]
        return -math.inf if -math.inf in gains else statistics.median_low(gains) - NOISE / len(gains)

    def ranking(self, task: TuningTask) -> list[Candidate]:
        """The best first. The cost model's schedule is among them."""
        return sorted([Candidate(task), *self.gains[task]], key=self.gain, reverse=True)


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self.trials = [trial for _, trial in read_lines(path, Trial)]
        except InputError:  # missing or damaged, which like any entry of the cache only costs time
            self.trials = []
        with suppress(OSError):  # as in `add`
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.writelines(map(_line, self.trials))  # without a torn last line

    def add(self, trial: Trial) -> None:
        self.trials.append(trial)
        with suppress(OSError), self._path.open("ab") as file:  # on a full disk, the search just cannot be resumed
            file.write(_line(trial))


def _line(trial: Trial) -> bytes:
    return f"{trial.model_dump_json()}\n".encode()
