import llvmlite.binding as llvm
import pytest

from compiler.kernels.knobs import Knobs


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """So that every test compiles for itself, and leaves the user's cache alone."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "onnx86"


@pytest.fixture
def add_pipes(monkeypatch):
    """Paired products run on any CPU with AVX2, although they only pay on some."""
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "znver5")


@pytest.fixture
def force(monkeypatch, add_pipes):
    """`force("paired", "winograd")` takes just these methods wherever they are allowed, whatever they cost."""

    def only(*methods, tile=None):
        def choose(_, name, options, default):
            if name == "winograd":
                tiles = [option for option in options if option != "direct"]
                if name not in methods or not tiles:
                    return "direct"
                return tile(tiles) if tile else default if default in tiles else tiles[-1]
            return (name in methods and True in options) if name in ("paired", "strassen") else default

        monkeypatch.setattr(Knobs, "choose", choose)

    return only
