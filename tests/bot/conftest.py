from pathlib import Path

import pytest

from tests.bot.in_process import InProcessRepository
from tests.conftest import QUICK_BUILD


@pytest.fixture(autouse=True)
def short_launches(monkeypatch):
    """For commands that run in this process. A toy backend's changes are large enough to show in a few rounds."""
    monkeypatch.setattr("bot.measure.launch._MAX_ROUNDS", 12)


@pytest.fixture
def empty_repository(make_repository):
    made = make_repository()
    return InProcessRepository(made.root, made.environment)


@pytest.fixture
def toy_repository(empty_repository, matmul_model):
    """One commit, with toy_backend.py as `backend.py` and a suite of one row. Only large changes matter in it."""
    repository = empty_repository
    repository.configure(backend="backend", build=QUICK_BUILD, resolution="40%")
    repository.write_suite({"toy": {"source": matmul_model}})
    repository.commit({"backend.py": Path(__file__).with_name("toy_backend.py").read_text()})
    return repository
