"""`perfbot compare` under a full disk, kills, damage to its cache and a second run. Only a right result or a clear
error passes, and the next run must be right.

    unshare --map-root-user --mount .venv/bin/pytest tests/acceptance/robustness/local_faults.py -q -s -p tests.conftest

`unshare` lets it mount a small disk.
"""

import contextlib
import json
import random
import subprocess
import time

import pytest

from bot.core.documents import read_samples
from tests.acceptance.robustness.disks_and_kills import small_disk
from tests.bot.conftest import toy_repository

__all__ = ["toy_repository"]


@pytest.fixture
def disk(toy_repository, tmp_path):
    """Holds the caches, temporary files and samples."""
    folder = tmp_path / "disk"
    toy_repository.environment |= {"XDG_CACHE_HOME": str(folder), "TMPDIR": str(folder)}
    # It writes to its compile cache, as a real backend does.
    toy_repository.replace(
        "backend.py", "    fault = fault if", "    Path('code').write_bytes(bytes(2**20))\n    fault = fault if"
    )
    toy_repository.commit()
    toy_repository.commit({"notes": "a change"})
    with small_disk(folder, "2g"):
        yield folder


def assert_right(repository, disk):
    run = repository.compare("--save", disk / "samples.json")
    assert (run.report["verdict"], run.rows["toy"]["accuracy"]) == ("ok", "pass"), run.stdout
    read_samples(disk / "samples.json")


@pytest.mark.parametrize("cached", ["nothing", "the base", "both"])
def test_a_full_disk(toy_repository, disk, cached):
    if cached != "nothing":
        assert toy_repository.compare("HEAD~", "HEAD~" if cached == "the base" else "HEAD").returncode == 0
    for kilobytes in (4**power for power in range(11)):
        used = subprocess.check_output(["df", "--output=used", disk], text=True).split()[1]
        subprocess.run(["mount", "-o", f"remount,size={int(used) + kilobytes}k", disk], check=True)
        run = toy_repository.compare("--save", disk / "samples.json")
        last = run.stderr.splitlines()[-1]
        print(f"\n{kilobytes} kB free: {run.report['verdict']}, {last[:150]}", end="")
        assert "Traceback" not in run.stderr
        if run.returncode == 0:
            return assert_right(toy_repository, disk)
        assert run.returncode == 3 and ("No space left" in last or "disk filled up" in last), run.stdout
    pytest.fail("a gigabyte was not enough")


@pytest.mark.parametrize("seed", range(12))
def test_a_kill(toy_repository, disk, seed):
    chance = random.Random(seed)
    for _ in range(3):
        with toy_repository.start("compare", "--save", disk / "samples.json") as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(chance.uniform(0.6, 4))
            process.kill()
    assert_right(toy_repository, disk)
    assert toy_repository.git("status", "--porcelain") == ""


def test_damage(toy_repository, disk):
    chance = random.Random(0)
    assert_right(toy_repository, disk)
    homes = "builds/files/*/"
    patterns = ["cases/*/model.onnx", "cases/*/inputs*", "cases/*/references*", "cases/*/*.json", "**/.complete"]
    patterns += ["hashes/*/sha256", "external-data/*/*.json", "builds/*/build.json", "locks/*"]
    patterns += [homes + "source/backend.py", homes + "source/*/*.pyc", homes + "env/**/numpy/_core/*.so"]
    for pattern in patterns:
        paths = list(disk.glob(f"perfbot/{pattern}"))
        assert paths, pattern
        for path in paths:
            data = bytearray(path.read_bytes() or b"?")
            data[len(data) // 2] ^= 0x40
            path.write_bytes(chance.choice([data, data[: len(data) // 2]]))
        assert_right(toy_repository, disk)


@pytest.mark.parametrize("delay", [0, 0.3, 1])
def test_two_runs_and_a_clearing(toy_repository, disk, delay):
    arguments = ("compare", "--format", "json", "--save", disk / "samples.json")
    with toy_repository.start(*arguments) as first:
        time.sleep(delay)
        with toy_repository.start(*arguments) as second:
            while first.poll() is None or second.poll() is None:
                assert toy_repository.perfbot("cache", "--clear").returncode == 0
            reports = [json.loads(process.communicate()[0]) for process in (first, second)]
    assert [(each["verdict"], each["rows"][0]["accuracy"]) for each in reports] == [("ok", "pass")] * 2
    read_samples(disk / "samples.json")
