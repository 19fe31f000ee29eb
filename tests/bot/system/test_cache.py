"""The cache of builds and models: its limits, damage to it, and runs that share it."""

import shutil
import subprocess
import time
from dataclasses import replace

import pytest

from bench_suite.cache import cached_entry
from bot.builds.checkout import check_out
from bot.builds.environments import Manifest, stored_build
from bot.builds.revisions import resolve_head
from bot.system import cache as eviction
from bot.system.cache import cache_in_use, clear_cache, trim_cache
from bot.system.git import Git


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/perfbot"


@pytest.fixture
def checked_out(make_repository, cache):
    repository = make_repository()
    repository.commit()
    git = Git(repository.root)
    return lambda: check_out(git, resolve_head(git, None))


def tick():
    time.sleep(0.02)  # file times are coarse


def stored(key, checkout):
    def make():
        (checkout.home.path / "library.so").write_text("code")
        return Manifest(home=checkout.home.path, dependencies={})

    return stored_build(key, checkout, make).home


def test_old_builds_are_let_go(checked_out, monkeypatch):
    monkeypatch.setattr(eviction, "_QUOTAS", [replace(eviction.BUILDS, most_folders=2)])
    homes = {}
    for key in ("reused", "old", "reused", "new"):
        tick()
        with checked_out() as checkout:
            homes[key] = stored(key, checkout)
            trim_cache()
    assert [key for key, home in homes.items() if not home.exists()] == ["old"]

    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=homes["reused"], check=True)
    with checked_out() as checkout:
        home = stored("after a deep one", checkout)
        trim_cache()
    assert home.exists()
    subprocess.run(["rm", "-rf", homes["reused"]], check=True)


def test_models_are_kept_within_the_limit_unless_in_use(cache, monkeypatch):
    monkeypatch.setattr(eviction, "_QUOTAS", [replace(eviction.MODELS, most_bytes=25)])

    def run(*keys):
        tick()
        with cache_in_use():
            for key in keys:
                tick()
                cached_entry("cases", key, lambda folder: (folder / "model").write_bytes(bytes(10)))
            trim_cache()
        return "".join(sorted(path.name for path in cache.glob("cases/*")))

    assert run("a", "b", "c") == "abc"
    assert run("a") == "ac"
    tick()
    with cache_in_use():
        assert run("c") == "ac"
        assert run("d", "e") == "cde"
        assert clear_cache()
        assert run() == "cde"
    assert not clear_cache()
    assert run() == ""


@pytest.mark.parametrize("damage", ["flipped", "missing", "bytecode", "seal", "manifest", "home"])
def test_a_damaged_build_is_made_again(checked_out, cache, damage):
    with checked_out() as checkout:
        home = stored("key", checkout)
        (home / "module.pyc").write_text("as a worker writes it")
    (home / "log").write_text("other new files are no damage")
    with checked_out() as checkout:
        assert stored("key", checkout) == home
    {
        "flipped": lambda: (home / "library.so").write_text("cose"),
        "missing": (home / "library.so").unlink,
        "bytecode": lambda: (home / "module.pyc").write_text(""),
        "seal": lambda: (home / ".complete").write_text("4\n[]"),
        "manifest": lambda: (cache / "builds/key/build.json").write_text("{"),
        "home": lambda: shutil.rmtree(home),
    }[damage]()
    with checked_out() as checkout:
        again = stored("key", checkout)
    assert again != home
    assert (again / "library.so").read_text() == "code"


def test_two_runs_share_a_damaged_cache_and_clear_it(toy_repository, cache):
    toy_repository.environment["XDG_CACHE_HOME"] = str(cache.parent)
    assert toy_repository.perfbot("models", "--build").returncode == 0
    [model] = cache.glob("cases/*/model.onnx")
    data = bytearray(model.read_bytes())
    data[len(data) // 2] ^= 0x40  # a weight, so that the model still runs
    model.write_bytes(data)

    with toy_repository.start("compare", "--format", "json") as other:
        assert toy_repository.compare().rows["toy"]["accuracy"] == "pass"
        assert '"accuracy": "pass"' in other.communicate()[0]

    listing = toy_repository.perfbot("cache").stdout
    assert "Builds: 1, in" in listing
    assert "Models: 1, in" in listing
    assert "Builds: 0, in" in toy_repository.perfbot("cache", "--clear").stdout
    assert [path for path in cache.glob("*/**/*") if path.is_file() and path.suffix != ".lock"] == []
