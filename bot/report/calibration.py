"""The wording of `perfbot calibrate`."""

from bot.judge.calibration import CAUGHT, INCONCLUSIVE, REPORTS, SLOWED_REPORTS, Calibration, Rates
from bot.report import figures
from bot.report.notes import failure_notes
from bot.report.page import MARKS, Column, Line, Note, Page, Table, Tone, name

_TITLES = ("Resolution", "False alarms", "Inconclusive", "Caught", "Time if unchanged", "Time if slower", "")
_TONES: dict[str, Tone] = {"ok": "good", "inconclusive": "unsure", "error": "bad"}


def calibration_page(result: Calibration) -> Page:
    asked = figures.resolution(result.resolution)
    headline = "Nothing was measured" if result.verdict == "error" else "This machine is too noisy at every resolution"
    if best := next((rates for rates in result.rates if rates.resolution == result.smallest_change), None):
        headline = (
            f"The smallest change that this machine can see is {figures.resolution(best.resolution)},"
            f" in about {figures.duration(best.seconds_if_slower)}"
        )
    summary, notes = [], list(failure_notes("The compiler", result.failures.items()))
    if result.false_alarm_rate is not None:
        summary = [
            f"At {asked}, {result.false_alarm_rate:.1%} of reports would be false alarms.",
            f" Live, {result.unchanged_flagged} of {result.unchanged_rows} unchanged rows were flagged,",
            f" and {result.planted_caught} of {result.planted_rows} planted {asked} slowdowns were caught.",
        ]
    if result.verdict == "inconclusive":
        notes.append(Note([f"For {asked}, raise time_budget, use a quieter machine or choose a coarser resolution."]))
    footer: Line = [
        f"Each line replays the {result.launches} launches into {REPORTS} unchanged reports,",
        f" and {SLOWED_REPORTS} with one row slower by the resolution. {MARKS['good']} needs {CAUGHT:.0%} caught,",
        f" at most {INCONCLUSIVE:.0%} inconclusive, and false alarms within budget. Times leave out builds. ",
        name(result.machine.cpu),
        f", {figures.duration(result.seconds)}.",
    ]
    table = Table([Column(title) for title in _TITLES], [_cells(rates) for rates in result.rates])
    return Page(_TONES[result.verdict], headline, summary, table, notes, [], footer)


def _cells(rates: Rates) -> list[Line]:
    cells = (
        figures.resolution(rates.resolution),
        *(f"{share:.1%}" for share in (rates.false_alarms, rates.inconclusive, rates.caught)),
        *map(figures.duration, (rates.seconds, rates.seconds_if_slower)),
        MARKS["good" if rates.usable else "unsure"],
    )
    return [[cell] for cell in cells]
