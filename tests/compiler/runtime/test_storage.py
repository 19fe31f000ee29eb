"""Where bytes lie and go: weights read from their file, arrays used in place, and writes that fail."""

import ctypes
import mmap
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import onnx
import pytest

import compiler
from compiler.frontend import model_file
from compiler.frontend.model_file import split_weights
from tests.compiler.graphs import check, model, normal

W, X = normal(64, 300), normal(4, 64)
DENSE = model("float[n,64] x", "m = MatMul(x, w) y = Add(m, b)", w=W, unused=np.zeros(0), b=np.ones(300, np.float32))
LARGE = normal(300, 256)


def assert_dense(compiled, x=X):
    np.testing.assert_allclose(compiled.run([x])[0], x @ W + 1, atol=1e-4)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "_SMALLEST_MAPPED", 1)
    onnx.save(DENSE, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def test_splitting_off_the_weights_loses_nothing():
    typed = onnx.ModelProto(graph={"initializer": [onnx.helper.make_tensor("typed", 1, [2], [1, 2])]})
    data = DENSE.SerializeToString() + typed.SerializeToString()  # protobuf merges the two
    skeleton, weights = split_weights(memoryview(data))
    joined = onnx.ModelProto.FromString(skeleton)
    assert len(skeleton) < 300
    assert weights[-1] is None
    for tensor, raw in zip(joined.graph.initializer, weights[:-1], strict=False):
        tensor.raw_data = bytes(raw)
    assert joined == onnx.ModelProto.FromString(data)


def test_the_cache_sees_a_changed_weight_in_a_file(mapped):
    assert_dense(compiler.compile(mapped))
    mapped.write_bytes(mapped.read_bytes().replace(W.tobytes(), (-W).tobytes()))
    np.testing.assert_allclose(compiler.compile(mapped).run([X])[0], 1 - X @ W, atol=1e-4)


def test_a_mapped_file_may_be_removed(mapped):
    compiled = compiler.compile(mapped)
    mapped.unlink()
    assert_dense(compiled)


def test_a_mapped_file_that_is_overwritten_gives_no_new_code(mapped):
    compiled = compiler.compile(mapped, shapes={"x": X.shape})
    mapped.write_bytes(b"")
    assert_dense(compiled)
    with pytest.raises(compiler.ModelError, match="overwritten while in use"):
        compiled.run([X[:1]])


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("y = Relu(x) s = Slice(y, one, end) z = Neg(s)", "y, z"),
        ("y = Relu(x) z = Identity(y)", "y, z, x"),
        ("a = Relu(x) b = Neg(x) y = Concat<axis=0>(a, b)", "y"),
        ("a = Relu(x) b = Neg(x) y = Concat<axis=0>(a, b)", "y, b"),
        ("s = Slice(x, one, end) y = Transpose(s)", "y, s"),
    ],
)
def test_large_inputs_and_outputs_that_share_memory(body, outputs):
    check(model("float[300,256] x", body, outputs, one=[1], end=[300]), threads=2)


def test_a_large_output_is_never_overwritten_while_any_view_of_it_lives():
    compiled = compiler.compile(model("float[300,256] x", "y = Neg(x)"))
    assert all(port.uses for port in (*compiled.manifest.inputs, *compiled.manifest.outputs))
    views = [lambda y: y, lambda y: y[1:].T[:, ::2], lambda y: np.asarray(memoryview(y)), np.from_dlpack]
    kept = [view(compiled.run([LARGE * at])[0]) for at, view in enumerate(views)]
    addresses = {compiled.run([LARGE])[0].ctypes.data for _ in range(5)}
    for at, view in enumerate(views):
        np.testing.assert_array_equal(kept[at], view(-LARGE * at))
    assert len(addresses) == 1
    for x in np.asfortranarray(LARGE), LARGE, LARGE[::-1]:
        np.testing.assert_array_equal(compiled.run([x])[0], -x)


def test_an_input_may_end_where_readable_memory_does():
    """The byte kernel reads whole fours."""
    weights, block = np.ones((4099, 8), np.int8), np.frombuffer(mmap.mmap(-1, 101 * mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(block[-mmap.PAGESIZE :].ctypes.data), mmap.PAGESIZE, 0) == 0
    x = block[: -mmap.PAGESIZE][-80 * 4099 :].reshape(80, 4099)
    x[...] = 2
    assert (compiler.compile(model("uint8[80,4099] x", "y = MatMulInteger(x, w)", w=weights)).run([x])[0] == 8198).all()


def test_on_a_full_disk_compiling_works_and_saving_keeps_the_old_file(tmp_path, own_cache):
    saved = tmp_path / "saved"
    saved.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (W.nbytes // 2, limits[1]))
    try:
        compiled = compiler.compile(DENSE, shapes={"x": X.shape})
        with pytest.raises(OSError, match=r"too large: '.*saved'"):
            compiled.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_dense(compiled)
    assert saved.read_text() == "old"
    assert [*own_cache.iterdir(), *tmp_path.glob("*.part")] == []


def test_a_kill_during_a_write_leaves_nothing_that_is_used_or_stays(mapped, own_cache):
    code = f"""
import resource, signal, compiler
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({W.nbytes // 2},) * 2)
compiler.compile({str(mapped)!r}, shapes={{"x": {X.shape}}})"""
    assert subprocess.run([sys.executable, "-B", "-c", code]).returncode == -signal.SIGXFSZ
    (part,) = own_cache.iterdir()
    os.utime(part, (0, 0))
    assert_dense(compiler.compile(mapped))
    assert [entry.suffix for entry in own_cache.iterdir()] == [".onnx86"]


def test_saving_keeps_links_modes_and_pipes(tmp_path):
    compiled = compiler.compile(model("float[2] x", "y = Relu(x)"))
    private, link, pipe = (tmp_path / name for name in ("private", "link", "pipe"))
    private.touch(0o600)
    link.symlink_to(private)
    compiled.save(link)
    assert (link.is_symlink(), private.stat().st_mode & 0o777) == (True, 0o600)
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        compiled.save(pipe)
        assert reader.read() == private.read_bytes()
