import pytest

from tests.bot.github.project import toy_project


@pytest.fixture(scope="session")
def measurements():
    return {}


@pytest.fixture
def project(make_repository, matmul_model, measurements):
    """Whatever a test does, it must leave no duplicate comment, nothing pending, and no call that GitHub forbids."""
    with toy_project(make_repository(), matmul_model, measurements) as project:
        yield project
        project.actions.finish()
        assert project.leftovers() == []
