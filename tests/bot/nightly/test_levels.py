"""The speed relative to the first run. tests/acceptance/nightly/steady_year.py has a whole year."""

import io

import pandas as pd
import pytest

from tests.acceptance.verdicts.replay_noise import recording
from tests.bot.nightly.simulated import World


def levels(world):
    return pd.read_csv(io.StringIO(world.perfbot("history").stdout)).groupby("row")["level"].apply(list)


def test_the_changes_of_unchanged_nights_are_not_multiplied_up(tmp_path):
    world = World(tmp_path, noise=recording("busy"))
    for _ in range(20):
        world.commit()
        run = world.night()
        leaning = [point.model_copy(update={"change": 0.01}) for point in run.points]
        world.history.append(run.model_copy(update={"points": leaning}))

    for row in levels(world):
        assert row == pytest.approx([1] * 20, abs=0.015)


@pytest.mark.parametrize("factor", [1.005, 0.995])
def test_drift_stays_in_the_level_when_it_is_accepted_or_its_anchor_moves(world, factor):
    world.night()
    for day in range(1, 21):
        world.commit(a=1.25 if day == 3 else factor)
        run = world.night(anchor=world.git.commit("HEAD~2") if day == 14 else None)
        if any(key.startswith("drift") for key in run.regressions):
            world.night(accept=["drift"])
    for _ in range(4):
        world.commit()
        world.night()

    assert levels(world)["a"][-1] == pytest.approx(1 / 1.25 / factor**19, rel=0.015)
    assert levels(world)["b"][-1] == pytest.approx(1, abs=0.005)
