from pathlib import Path


def test_lists_the_configured_suite_and_builds_on_request(empty_repository, matmul_model, tmp_path):
    repository = empty_repository
    repository.environment["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    repository.write_suite({"tiny": {"source": matmul_model}, "other": {"source": "zoo:policy"}})
    assert "2 rows" in repository.perfbot("models").stdout
    assert not (tmp_path / "cache").exists()
    assert "1 row, built" in repository.perfbot("models", "--models", "ti*", "--build").stdout
    assert len(list(Path(tmp_path / "cache").rglob("model.onnx"))) == 1
    assert "yolov5s" in repository.perfbot("models", "--suite", "full").stdout
    assert repository.perfbot("models", "--suite", "ful").returncode == 2
