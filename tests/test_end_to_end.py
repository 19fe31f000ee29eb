"""The bot judges real commits to the real compiler."""

import pytest

from tests.acceptance.verdicts.real_edits import MISTAKES
from tests.compiler.graphs import model, normal
from tests.conftest import PROJECT


@pytest.fixture
def judge_edit(compiler_repository):
    def judge(path, old, new):
        body = "m = MatMul(x, w) s = Softmax(m) y = MatMul(s, w)"
        compiler_repository.write_suite(
            {"dense": {"source": model("float[256,256] x", body, "float[256,256] y", w=normal(256, 256) / 16)}}
        )
        base = compiler_repository.commit()
        compiler_repository.replace(path, old, new)
        # A coarse resolution lets a busy machine decide too.
        return compiler_repository.compare(base, compiler_repository.commit(), "--resolution", "20%")

    return judge


def test_a_worse_tile_is_slower(judge_edit):
    run = judge_edit("compiler/kernels/gemm/schedule.py", "rows, vectors = min(tiles", "rows, vectors = max(tiles")
    assert (run.returncode, run.rows["dense"]["speed"], run.rows["dense"]["accuracy"]) == (1, "slower", "pass")


def test_a_wrong_constant_is_broken(judge_edit):
    run = judge_edit("compiler/llvm/vector_math.py", "_LN2_LOW = math.log(2) - _LN2_HIGH", "_LN2_LOW = 0.01")
    assert (run.returncode, run.rows["dense"]["accuracy"]) == (1, "broken")


def test_an_edited_comment_is_unchanged(judge_edit):
    run = judge_edit("compiler/llvm/vector_math.py", "# ln 2 in two parts.", "# The logarithm of 2, in two parts.")
    assert (run.returncode, run.rows["dense"]["speed"], run.rows["dense"]["accuracy"]) == (0, "unchanged", "pass")


@pytest.mark.parametrize("name", MISTAKES)
def test_each_mistake_of_the_acceptance_run_can_still_be_made(name):
    path, old, _ = MISTAKES[name].edit
    assert (PROJECT / path).read_text().count(old) == 1
