import pytest

from bot.measure.machine import cpu_quota


@pytest.mark.parametrize(("limit", "cores"), [("max 100000", None), ("250000 100000", 2), ("50000 100000", 1)])
def test_a_cgroup_quota_counts_whole_cores(tmp_path, limit, cores):
    for root in (tmp_path, tmp_path / "cpu", tmp_path / "cpu,cpuacct"):
        root.mkdir(exist_ok=True)
        (root / "cpu.max").write_text(limit)
    assert cpu_quota(tmp_path) == cores
