"""Play seeded pull requests against the fake GitHub while it fails 15% of requests.

    .venv/bin/pytest tests/acceptance/github/flows.py -q -s -p tests.conftest

It prints what was injected, and fails if a flow leaves a duplicate comment, a pending status or the wrong status.
"""

from collections import Counter

import pytest

from tests.bot.github.flows import play
from tests.bot.github.project import toy_project

MEASUREMENTS = {}


@pytest.fixture(scope="module")
def tally():
    yield (counts := Counter())
    print(f"\n{dict(counts)}")


@pytest.mark.parametrize("seed", range(200))
def test_flow(make_repository, matmul_model, tally, seed):
    with toy_project(make_repository(), matmul_model, MEASUREMENTS) as project:
        faults = play(project, seed)
    tally.update(requests=len(project.server.requests), faults=project.server.faults.total(), **project.server.faults)
    assert faults == []
