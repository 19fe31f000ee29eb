"""The bot judges real commits to the real compiler."""

import pytest

from tests.acceptance.verdicts.real_edits import MISTAKES
from tests.compiler.graphs import model, normal
from tests.conftest import PROJECT

BODIES = {"dense": "m = MatMul(x, w) y = MatMul(m, w)", "softmax": "m = MatMul(x, w) y = Softmax(m)"}


@pytest.fixture
def judge_edits(compiler_repository):
    def judge(rows, *edits):
        square, weights = "float[256,256]", normal(256, 256) / 16
        suite = {row: {"source": model(f"{square} x", BODIES[row], f"{square} y", w=weights)} for row in rows}
        compiler_repository.write_suite(suite)
        base = compiler_repository.commit()
        for edit in edits:
            compiler_repository.replace(*edit)
        # A coarse resolution lets a busy machine decide too.
        return compiler_repository.compare(base, compiler_repository.commit(), "--resolution", "20%")

    return judge


def test_a_worse_tile_is_slower_and_a_wrong_constant_is_broken(judge_edits):
    run = judge_edits(
        BODIES,
        ("compiler/kernels/gemm/schedule.py", "rows, vectors = min(tiles", "rows, vectors = max(tiles"),
        ("compiler/llvm/vector_math.py", "_LN2_LOW = math.log(2) - _LN2_HIGH", "_LN2_LOW = 0.01"),
    )
    assert (run.returncode, run.rows["dense"]["speed"], run.rows["dense"]["accuracy"]) == (1, "slower", "pass")
    assert run.rows["softmax"]["accuracy"] == "broken"


def test_an_edited_comment_is_unchanged(judge_edits):
    run = judge_edits(["softmax"], ("compiler/llvm/vector_math.py", "# ln 2 in two parts.", "# ln 2, in two parts."))
    assert (run.returncode, run.rows["softmax"]["speed"], run.rows["softmax"]["accuracy"]) == (0, "unchanged", "pass")


@pytest.mark.parametrize("name", MISTAKES)
def test_each_mistake_of_the_acceptance_run_can_still_be_made(name):
    path, old, _ = MISTAKES[name].edit
    assert (PROJECT / path).read_text().count(old) == 1
