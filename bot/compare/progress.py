"""What the pipeline is doing, in lines of text for whoever shows them."""

import time
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

from bot.judge.schedule import LaunchStep, NextStep, ProfileStep, Schedule, TraceStep, TrialStep
from bot.judge.speed import decide_row
from bot.report import figures
from bot.report.page import one_line

Tell = Callable[[str], None]
Item = TypeVar("Item")


class Progress:
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show

    def step(self, text: str) -> None:
        self._show(text)

    def measuring(self, schedule: Schedule, step: NextStep) -> None:
        """This step is about to start."""
        match step:
            case LaunchStep():
                self._launch(schedule, step.row)
            case ProfileStep():
                self.step(f"Profiling {step.row}")
            case TrialStep():
                self.step(f"Trying {step.row} without {one_line(', '.join(step.disabled))}")
            case TraceStep():
                self.step(f"Looking for where {step.row} goes wrong")

    def _launch(self, schedule: Schedule, row: str) -> None:
        samples, measured = schedule.samples, schedule.samples.row(row)
        text = f"[{sum(not schedule.is_open(each.name) for each in samples.rows)}/{len(samples.rows)} done] {row}"
        if not samples.plan.base.commit:
            text += f" against {samples.plan.base.backend}"
        text += f", launch {len(measured.launches) + 1}" if measured.launches else ", compiling"
        if estimate := decide_row(measured, samples.plan).estimate:
            text += f": {figures.percent(estimate.change)} ({figures.interval(estimate.interval)})"
        self.step(text)


def counting(items: Collection[Item], what: str, tell: Tell) -> Iterator[Item]:
    """Tells how far the loop has come once a second, so a short one says nothing."""
    due = time.monotonic() + 1
    for done, item in enumerate(items):
        if time.monotonic() >= due:
            tell(f"{done} of {len(items)} {what}")
            due = time.monotonic() + 1
        yield item
