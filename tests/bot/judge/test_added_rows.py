"""Which of the head's rows are its own."""

import pytest

from bench_suite.errors import SuiteError
from bench_suite.suites import Row, load_suite
from bot.judge.added_rows import added_rows


def test_only_added_and_edited_rows_are_its_own(make_repository, matmul_model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    rows = {name: {"source": matmul_model} for name in ("same", "looser", "new_file", "removed")}
    base, head = make_repository("base"), make_repository("head")
    base.write_suite(rows)
    del rows["removed"]
    added = {"added": {"source": "zoo:resnet50"}, "beyond_this_bot": {"source": "zoo:novel"}}
    head.write_suite(rows | added | {"looser": {"source": matmul_model, "tolerance": 0.5}})
    other_opset = matmul_model.SerializeToString()[:-1] + b"\x12"
    head.write({"new_file.onnx": other_opset, "bench_suite/skeletons/novel.onnx.xz": ""})

    own = added_rows(load_suite("suite.toml", base.root), load_suite("suite.toml", head.root), head.root)

    assert [row.name for row in own] == ["looser", "new_file", "added"]


def test_a_row_of_its_own_cannot_name_a_file_outside_the_repository(tmp_path):
    shared = Row(name="shared", source=str(tmp_path / "elsewhere.onnx"))

    assert added_rows([shared], [shared], tmp_path / "head") == []
    with pytest.raises(SuiteError, match="outside the repository"):
        added_rows([], [shared], tmp_path / "head")
