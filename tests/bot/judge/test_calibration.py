import numpy as np

from bot.core.plan import Side
from bot.core.samples import RowSamples
from bot.judge import calibration
from bot.report.calibration import calibration_page
from bot.report.markdown import render_markdown
from tests.bot.made_samples import CRASH, plan, row, samples


def calibrated(spread, monkeypatch):
    monkeypatch.setattr(calibration, "REPORTS", 200)
    monkeypatch.setattr(calibration, "SLOWED_REPORTS", 100)
    random, races = np.random.default_rng(0), []
    for planted in (0, 0.03):
        changes = np.exp(random.normal(0, spread, 20)) / (1 + planted) - 1
        noisy = RowSamples(name="a", launches=[row("a", change, 0, 1).launches[0] for change in changes])
        broken = row("b", launches=1, failures={"head": CRASH, "base": CRASH})
        races.append(samples(noisy, broken, plan=plan("ab", head=Side(backend="b", planted=planted))))
    return calibration.calibrate(races, seconds=60)


def test_a_quiet_machine_sees_small_changes(monkeypatch):
    result = calibrated(0.001, monkeypatch)

    assert (result.verdict, result.smallest_change, result.false_alarm_rate) == ("ok", 0.005, 0)
    assert (result.planted_caught, result.unchanged_flagged, list(result.failures)) == (1, 0, ["b"])
    assert "The smallest change that this machine can see is 0.5%" in render_markdown(calibration_page(result))


def test_a_noisy_machine_is_told_so(monkeypatch):
    result = calibrated(0.08, monkeypatch)

    assert (result.verdict, result.smallest_change) == ("inconclusive", 0.1)
    assert "For 3%, raise time_budget" in render_markdown(calibration_page(result))
