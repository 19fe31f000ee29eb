"""How long the local commands take around the measuring, on a small project and on large ones.

    .venv/bin/pytest tests/acceptance/robustness/command_times.py -q -s -p tests.conftest -k NAME

The backend is the tests' toy. Times are printed, never asserted.
"""

import itertools
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bot.core.documents import read_samples
from tests.acceptance.robustness.large_projects import COMMITS, add_commits
from tests.bot.conftest import toy_repository

__all__ = ["toy_repository"]


def timed(repository, label, *arguments):
    """Also prints the longest wait for a line of progress."""
    moments = [time.monotonic()]
    with repository.start(*arguments, stdout=subprocess.DEVNULL) as process:
        moments += [time.monotonic() for _ in process.stderr]
    moments.append(time.monotonic())
    assert process.returncode == 0
    silence = max(later - earlier for earlier, later in itertools.pairwise(moments))
    print(f"\n{label}: {moments[-1] - moments[0]:.2f} s, silent for at most {silence:.2f} s", end="")
    return moments[-1] - moments[0]


def compare(repository, label, samples):
    seconds = timed(repository, label, "compare", "--save", samples)
    launches = [launch.seconds for row in read_samples(samples).rows for launch in row.launches]
    print(f", {seconds - sum(launches):.2f} s outside its {len(launches)} launches", end="")


@pytest.mark.parametrize("command", ["perfbot", "perfbot compare", "perfbot github", "onnx86", "onnx86 run"])
def test_help(command):
    program, *words = command.split()
    seconds = []
    for _ in range(11):
        start = time.monotonic()
        subprocess.run([Path(sys.executable).with_name(program), *words, "--help"], check=True, capture_output=True)
        seconds.append(time.monotonic() - start)
    print(f"\n{command} --help: {statistics.median(seconds):.2f} s", end="")


@pytest.mark.parametrize("rows", [1, 30, 300])
def test_rows(toy_repository, tmp_path, rows):
    del toy_repository.environment["UV_LINK_MODE"]
    toy_repository.write_suite({f"row-{index}": {"source": "toy.onnx"} for index in range(rows)})
    toy_repository.commit()
    toy_repository.commit({"notes": "a change"})
    timed(toy_repository, f"{rows} rows, models --build", "models", "--build")
    compare(toy_repository, f"{rows} rows, compare", tmp_path / "samples.json")
    timed(toy_repository, f"{rows} rows, report", "report", tmp_path / "samples.json")


@pytest.mark.parametrize(("commits", "files"), [(50, 50), (COMMITS, 50), (50, 20_000)])
def test_repository(toy_repository, tmp_path, commits, files):
    del toy_repository.environment["UV_LINK_MODE"]
    toy_repository.commit({f"library/{index % 100}/{index}.txt": f"{index}\n" * 1000 for index in range(files)})
    toy_repository.git("branch", "feature")
    add_commits(toy_repository, commits, culprit=commits)
    toy_repository.git("switch", "--quiet", "feature")
    toy_repository.commit({"notes": "a change"})
    for cache in ("cold", "warm"):
        compare(toy_repository, f"{commits} commits, {files} files, {cache}", tmp_path / "samples.json")
