import os
import subprocess

import pytest

from bot.system.machine import busy_cores, cpu_quota, usable_cores


@pytest.mark.parametrize(("limit", "cores"), [("max 100000", None), ("250000 100000", 2), ("50000 100000", 1)])
def test_a_cgroup_quota_counts_whole_cores(tmp_path, limit, cores):
    for root in (tmp_path, tmp_path / "cpu", tmp_path / "cpu,cpuacct"):
        root.mkdir(exist_ok=True)
        (root / "cpu.max").write_text(limit)
    assert cpu_quota(tmp_path) == cores


@pytest.mark.skipif(len(usable_cores()) < 2, reason="there is no other core")
def test_a_busy_core_is_used_last():
    best = usable_cores()[0]
    with subprocess.Popen(["sh", "-c", "echo; while :; do :; done"], stdout=subprocess.PIPE) as spinner:
        try:
            os.sched_setaffinity(spinner.pid, [best])
            spinner.stdout.readline()
            assert best in busy_cores()
        finally:
            spinner.kill()
    assert usable_cores(avoiding=[best])[0] != best
