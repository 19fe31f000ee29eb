import pytest

from tests.bot.nightly.simulated import World


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)
