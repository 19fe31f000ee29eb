"""`perfbot bisect` on generated repositories.

`python -m tests.acceptance.nightly.live_bisect [SEED...]`, by default seeds 0 to 9.

Each has 64 commits of the toy backend. The seed places a 5% slowdown and an accuracy break. The commit that doesn't
build is the middle one, which is the first that a search tries.
"""

import os
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.conftest import GIT_ENVIRONMENT, PROJECT, Repository, one_matmul

COMMITS, UNBUILDABLE = 64, 32
BACKEND = (PROJECT / "tests/bot/toy_backend.py").read_text()


def generate(root: Path, slowdown: int, wrong: int) -> tuple[Repository, list[str]]:
    repository = Repository(root, os.environ | GIT_ENVIRONMENT)
    repository.git("init", "--quiet")
    repository.configure(backend="backend", build="sh build.sh", resolution="3%")
    repository.write_suite({"toy": {"source": one_matmul()}})
    commits = []
    for index in range(COMMITS):
        edits = f"CALL_SECONDS *= {1.05 if index >= slowdown else 1}\nSCALE = {1.01 if index >= wrong else 1}\n"
        build = f"exit {int(index == UNBUILDABLE)}\n"
        commits.append(repository.commit({"backend.py": f"{BACKEND}\n# commit {index}\n{edits}", "build.sh": build}))
    return repository, commits


def attempt(seed: int) -> bool:
    # A culprit just after the unbuildable commit can't be told from it.
    places = [index for index in range(1, COMMITS) if index not in (UNBUILDABLE, UNBUILDABLE + 1)]
    slowdown, wrong = random.Random(seed).sample(places, 2)
    with tempfile.TemporaryDirectory() as folder:
        repository, commits = generate(Path(folder), slowdown, wrong)
        start = time.monotonic()
        run = repository.perfbot("bisect", commits[0], commits[-1], "--models", "toy", "--format", "json")
    named = sorted(
        (symptom["kind"], commits.index(attribution["culprit"]["sha"]) if attribution["culprit"] else -1)
        for attribution in run.report["changes"]
        for symptom in attribution["symptoms"]
    )
    is_right = named == [("broken", wrong), ("slower", slowdown)] and run.report["commit"] == commits[slowdown]
    print(
        f"seed {seed}: planted broken {wrong}, slower {slowdown}; named {named}: {'right' if is_right else 'WRONG'};",
        f"{run.stderr.count('Racing')} races, {time.monotonic() - start:.0f} s",
        flush=True,
    )
    return is_right


if __name__ == "__main__":
    results = [attempt(int(seed)) for seed in sys.argv[1:] or range(10)]
    print(f"{sum(results)} of {len(results)} right")
    sys.exit(not all(results))
