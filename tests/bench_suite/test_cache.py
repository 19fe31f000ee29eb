import hashlib
import os
import signal
import subprocess
import sys

import pytest

from bench_suite import cache as cache_module
from bench_suite.cache import cached_entry, file_sha256

# Writes half an entry, says so, and writes the rest once its stdin closes.
FILLER = """
import signal, sys
from bench_suite.cache import cached_entry

def fill(folder):
    (folder / "first").touch()
    print("filling", flush=True)
    sys.stdin.read()
    (folder / "second").touch()

signal.signal(signal.SIGINT, signal.default_int_handler)
print("asking", flush=True)
print(*sorted(path.name for path in cached_entry("kind", "key", fill).glob("[!.]*")))
"""


def start_filler():
    process = subprocess.Popen([sys.executable, "-c", FILLER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "asking\n"
    return process


def test_a_concurrent_run_waits_for_the_whole_entry():
    with start_filler() as first:
        assert first.stdout.readline() == "filling\n"
        with start_filler() as second:
            first.stdin.close()
            second.stdin.close()
            assert second.stdout.read() == first.stdout.read() == "first second\n"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_entry_is_made_afresh(cache, stop):
    with start_filler() as process:
        assert process.stdout.readline() == "filling\n"
        process.send_signal(stop)
        process.wait()
    assert (cache / "kind/key").exists() == (stop == signal.SIGKILL)
    entry = cached_entry("kind", "key", lambda folder: (folder / "fresh").touch())
    assert [path.name for path in entry.glob("[!.]*")] == ["fresh"]


def test_a_rewrite_with_the_same_size_and_date_changes_the_hash(tmp_path):
    path = tmp_path / "file"
    for content in (b"one", b"two"):
        path.write_bytes(content)
        os.utime(path, (0, 0))
        assert file_sha256(path) == hashlib.sha256(content).hexdigest()


def test_a_settled_file_is_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_module, "SETTLED_SECONDS", -1)
    path = tmp_path / "file"
    path.write_bytes(b"one")
    first = file_sha256(path)
    monkeypatch.delattr(cache_module, "_hash_file")
    assert file_sha256(path) == first


@pytest.mark.parametrize("name", ["inner/data", os.fsdecode(b"\xff"), ".complete"])
@pytest.mark.parametrize("content", [b"", b"dbta", None])
def test_a_damaged_entry_is_made_afresh(name, content):
    fills = []

    def fill(folder):
        fills.append(folder)
        (folder / "inner").mkdir()
        os.mkfifo(folder / "pipe")
        for file in ("inner/data", os.fsdecode(b"\xff")):
            (folder / file).write_bytes(b"data")

    entry = cached_entry("kind", "key", fill)
    assert (cached_entry("kind", "key", fill), len(fills)) == (entry, 1)
    (entry / name).unlink() if content is None else (entry / name).write_bytes(content)
    assert (cached_entry("kind", "key", fill) / "inner/data").read_bytes() == b"data"
    assert len(fills) == 2
