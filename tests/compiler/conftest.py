import llvmlite.binding as llvm
import pytest

from tests.compiler.graphs import HOST_TARGETS


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """So that every test compiles for itself, and leaves the user's cache alone."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "onnx86"


@pytest.fixture
def add_pipes(monkeypatch):
    """Paired products run on any CPU with AVX-512, although they only pay on some."""
    if "avx512" not in HOST_TARGETS:
        pytest.skip("needs AVX-512")
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "znver5")
