"""`perfbot init` in a repository that has never heard of perfbot."""

import pytest

from bot.actions.init import choose_connection
from bot.core.errors import InputError

INIT = ("init", "--source", f"https://example.invalid/perfbot@{'0' * 40}")


def test_the_scaffold_runs_a_small_model_and_clears_nothing_until_it_is_filled_in(empty_repository, matmul_model):
    repository = empty_repository
    repository.write({"toy.onnx": matmul_model, "toy.toml": '[[model]]\nname = "toy"\nsource = "toy.onnx"'})
    repository.commit()

    first = repository.perfbot(*INIT)
    assert (first.returncode, "wrote perfbot_backend.py" in first.stdout) == (0, True)
    assert "That was a placeholder" in first.stdout.splitlines()[-1]

    unfilled = repository.compare(repository.commit(), "--suite", "toy.toml")
    assert (unfilled.returncode, unfilled.report["verdict"]) == (3, "error")
    assert "doesn't call the compiler yet" in unfilled.rows["toy"]["head"]["failure"]["message"]

    repository.replace("perfbot_backend.py", "return self.placeholder.run(", "return inputs or self.placeholder.run(")
    wrong = repository.perfbot(*INIT)
    assert (wrong.returncode, "Relu(x @ w + b) is wrong" in wrong.stdout) == (1, True)


@pytest.mark.parametrize(
    ("files", "backend", "build"),
    [
        ({"pyproject.toml": "[project]", "compiler/backend.py": ""}, "compiler.backend", "uv pip install ."),
        ({"pyproject.toml": "[tool.ruff]", "CMakeLists.txt": ""}, "perfbot_backend", "cmake -S . -B build"),
    ],
)
def test_the_first_config_fits_the_repository(make_repository, files, backend, build):
    repository = make_repository()
    repository.write(files)

    chosen_backend, chosen_build = choose_connection(repository.root, None, None)

    assert (chosen_backend, chosen_build.startswith(build)) == (backend, True)
    assert choose_connection(repository.root, "mine", "make") == ("mine", "make")
    repository.configure(suite="quick")
    with pytest.raises(InputError, match="set the backend and the build there"):
        choose_connection(repository.root, "mine", None)
