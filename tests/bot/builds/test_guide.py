"""The CMake project of docs/guides/your-compiler.md, as it is printed there."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[3] / "docs/guides/your-compiler.md"
INIT = ("init", "--source", f"https://example.invalid/perfbot@{'0' * 40}")


@pytest.mark.skipif(not (shutil.which("cmake") and shutil.which("c++")), reason="it needs CMake and a C++ compiler")
def test_the_cmake_project_runs_and_an_edit_recompiles_one_file(make_repository, tmp_path):
    repository = make_repository()
    repository.environment["CCACHE_DIR"] = str(tmp_path / "ccache")
    repository.commit(dict(re.findall(r"^`([\w.]+)`\n\n```\w+\n(.*?)^```", GUIDE.read_text(), re.M | re.S)))

    def check():
        run = repository.perfbot(*INIT)
        return run.returncode, run.stdout.splitlines()[-1]

    def misses():
        stats = subprocess.check_output(["ccache", "--print-stats"], env=repository.environment, text=True)
        return int(re.search(r"^cache_miss\s(\d+)", stats, re.M)[1])

    code, message = check()
    assert (code, message.endswith(". Next, try `perfbot compare`."), "hook" in message) == (0, True, False)
    if shutil.which("ccache"):
        before = misses()
        repository.replace("pointwise.cpp", "i < rows * columns;", "i < rows * columns - 16;")
        assert check()[0] == 1
        assert misses() - before == 1
