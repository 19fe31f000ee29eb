import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """So that every test compiles for itself, and leaves the user's cache alone."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "onnx86"
