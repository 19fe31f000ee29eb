"""`compiler.compile`, `load` and `backend`, as a program uses them."""

import gc
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import compiler
import compiler.backend
from compiler import InputError, ModelError, UnsupportedError
from compiler.llvm.emitter import Emitter
from compiler.pipeline import Job
from compiler.runtime import cache
from compiler.runtime.artifact import Artifact
from tests.compiler.graphs import check, model, normal

W = normal(64, 300)
DENSE = model("float[batch,64] x", "m = MatMul(x, w) y = Relu(m)", w=W)
X = normal(40, 64)


def assert_dense(outputs, x):
    np.testing.assert_allclose(outputs[0], np.maximum(x @ W, 0), atol=1e-4)


def test_symbolic_dims_specialise_on_first_use():
    compiled = compiler.compile(DENSE)
    for rows in 3, 0, 40, 3:
        assert_dense(compiled.run({"x": X[:rows]}), X[:rows])


def test_an_input_that_decides_a_shape_is_checked_on_each_call(tmp_path):
    compiled = compiler.compile(model("float[6] x, int64[2] shape", "y = Reshape(x, shape)"))
    for shape in (2, 3), (3, 2), (2, 3):
        assert compiled.run([normal(6), np.array(shape)])[0].shape == shape
    compiled.save(tmp_path / "saved")
    with pytest.raises(InputError, match="other values of 'shape'"):
        compiler.load(tmp_path / "saved").run([normal(6), np.array([3, 2])])


def test_any_strides_work_and_outputs_stay_valid():
    prepared = compiler.backend.prepare(DENSE, "CPU", threads=2)
    strided = np.asfortranarray(X)[::-1]
    strided.flags.writeable = False
    first = prepared.run([strided])
    assert_dense(prepared.run(X), X)
    assert_dense(first, strided)


def test_outputs_may_be_inputs_constants_or_repeats():
    check(model("float[2,3] x, float[1] unused", "y = Relu(x) z = Identity(y)", "x, c, y, z", c=normal(4)))


def test_calls_from_several_threads():
    compiled = compiler.compile(DENSE, threads=3)
    inputs = [normal(40, 64, seed=seed) for seed in range(300)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(lambda x: compiled.run([x]), inputs), strict=True):
            assert_dense(outputs, x)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_after_a_fork():
    compiled = compiler.compile(DENSE, threads=2)
    compiled.run([X])
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_dense(compiled.run([-X]), -X), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert_dense(compiled.run([X]), X)


FORK_WHILE_COMPILING = """
import os, signal, sys, threading, numpy, compiler

def call(rows):
    return compiler.compile(sys.argv[1], threads=1).run([numpy.ones((rows, 64), "float32")])

def compile_forever():
    for rows in range(20, 10**6):
        call(rows)
        is_compiling.set()

is_compiling = threading.Event()
threading.Thread(target=compile_forever, daemon=True).start()
for rows in range(1, 6):  # the first fork meets the imports
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(len(call(rows)[0]) != rows)
    if os.waitpid(child, 0)[1]:
        os._exit(1)
    is_compiling.wait()
os._exit(0)
"""


def test_a_child_compiles_although_it_was_forked_while_another_thread_did(tmp_path):
    onnx.save(DENSE, tmp_path / "m.onnx")
    assert (
        subprocess.run([sys.executable, "-c", FORK_WHILE_COMPILING, tmp_path / "m.onnx"], timeout=300).returncode == 0
    )


def test_threads_that_meet_a_new_shape_together_compile_it_once(monkeypatch):
    compiled, jobs, artifact = compiler.compile(DENSE), [], Job.artifact
    monkeypatch.setattr(Job, "artifact", lambda job: jobs.append(job) or artifact(job))
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(compiled.run, [[X]] * 4):
            assert_dense(outputs, X)
    assert len(jobs) == 1


def test_an_initializer_that_is_an_input_is_its_default(tmp_path):
    proto = model("float[2] x, float[n] gain", "y = Mul(x, gain)", gain=np.float32([2]))
    compiled, x = compiler.compile(proto), np.float32([1, 2])
    assert compiled.input_names == ["x"]
    for _ in range(2):
        assert compiled.run([x])[0].tolist() == compiled.run({"x": x})[0].tolist() == [2, 4]
        assert compiled.run({"gain": np.float32([10]), "x": x})[0].tolist() == [10, 20]
        assert compiled.run({"x": x, "gain": np.float32([3, 5])})[0].tolist() == [3, 10]
    with pytest.raises(InputError, match="'gain' is float64"):
        compiled.run({"x": x, "gain": np.ones(1)})
    compiler.compile(proto, shapes={"gain": (1,)}).save(tmp_path / "saved")
    assert compiler.load(tmp_path / "saved").run({"x": x, "gain": np.float32([7])})[0].tolist() == [7, 14]


def test_a_default_that_decides_a_shape_can_be_overridden():
    compiled = compiler.compile(model("float[6] x, int64[2] shape", "y = Reshape(x, shape)", shape=[2, 3]))
    for given, shape in ({}, (2, 3)), ({"shape": np.array([6, 1])}, (6, 1)), ({}, (2, 3)):
        assert compiled.run({"x": normal(6), **given})[0].shape == shape


def test_workers_end_with_their_model():
    gc.collect()
    before = threading.active_count()
    compiled = compiler.compile(DENSE, threads=4)
    compiled.run([X])
    assert threading.active_count() == before + 3
    del compiled
    gc.collect()
    assert threading.active_count() == before


def test_workers_end_if_not_all_of_them_can_start(monkeypatch):
    compiled, start = compiler.compile(DENSE, threads=4, shapes={"x": X.shape}), threading.Thread.start
    started = []

    def start_only_one(thread):
        if started:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", start_only_one)
        with pytest.raises(UnsupportedError, match="only 2 of 4 threads"):
            compiled.run([X])
    gc.collect()
    assert not started[0].is_alive()
    assert_dense(compiled.run([X]), X)


EXIT_DURING_CALLS = """
import sys, threading, numpy, compiler

def call_forever(model, has_run):
    while model.run([numpy.ones((4000, 64), "float32")]):
        has_run.set()

for _ in range(3):
    has_run = threading.Event()
    threading.Thread(target=call_forever, args=(compiler.load(sys.argv[1]), has_run), daemon=True).start()
    has_run.wait()
"""


def test_a_process_exits_while_daemon_threads_are_in_calls(tmp_path):
    compiler.compile(DENSE, threads=3, shapes={"x": (4000, 64)}).save(tmp_path / "saved")
    assert subprocess.run([sys.executable, "-c", EXIT_DURING_CALLS, tmp_path / "saved"], timeout=60).returncode == 0


def test_a_process_outlives_a_kernel_that_cannot_be_emitted(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Emitter, "finish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError) as caught:
            compiler.compile(DENSE, shapes={"x": X.shape})
    caught.value.cycle = caught  # so that the collector frees what the frames hold, in its own order
    del caught
    gc.collect()
    assert_dense(compiler.compile(DENSE).run([X]), X)


def test_a_saved_model_loads_and_compiling_twice_gives_the_same_bytes(tmp_path, monkeypatch):
    for name in "ab":
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"cache-{name}"))
        compiler.compile(DENSE, shapes={"x": X.shape}).save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert_dense(compiler.load(tmp_path / "a").run([X]), X)


@pytest.mark.parametrize("position", [0, 20, 100, -1, None])
def test_a_damaged_file_is_refused_and_a_damaged_cache_entry_is_rebuilt(position, own_cache):
    compiler.compile(DENSE, shapes={"x": X.shape})
    (entry,) = own_cache.iterdir()
    data = bytearray(entry.read_bytes())
    if position is None:
        del data[len(data) // 2 :]
    else:
        data[position] ^= 1
    entry.write_bytes(data)
    with pytest.raises(ModelError, match=r"damaged|not a compiled"):
        compiler.load(entry)
    assert_dense(compiler.compile(DENSE).run([X]), X)


def test_a_file_of_format_version_1_still_runs():
    compiled = compiler.load(Path(__file__).with_name("softmax-format-1.onnx86"))
    np.testing.assert_allclose(compiled.run([np.log(np.array([[1, 3]], np.float32))])[0], [[0.1, 0.9]], rtol=1e-6)


def test_code_for_another_cpu_is_refused(tmp_path):
    compiler.compile(DENSE, shapes={"x": X.shape}).save(tmp_path / "saved")
    saved = Artifact.load(tmp_path / "saved")
    Artifact(saved.manifest.model_copy(update={"features": ("avx9000",)}), saved.code, saved.memory).save(
        tmp_path / "saved"
    )
    with pytest.raises(UnsupportedError, match="lacks avx9000"):
        compiler.load(tmp_path / "saved")


def test_the_cache_tells_weights_and_options_apart_and_stays_within_its_limit(own_cache, monkeypatch):
    def entries(weights, **options):
        check(model("float[4,64] x", "y = MatMul(x, w)", w=weights), **options)
        return {entry.stat().st_ino for entry in own_cache.iterdir()}

    first = entries(W)
    assert entries(W) == first
    assert [len(entries(-W)), len(entries(W, opt_level=0)), len(entries(W, threads=2))] == [2, 3, 4]
    monkeypatch.setattr(cache, "SIZE_LIMIT", 3 * W.nbytes)
    assert len(entries(2 * W)) == 2
    monkeypatch.setattr(cache, "MOST_ENTRIES", 1)
    assert len(entries(W[:, :1])) == 1


def test_the_cache_tells_versions_of_onnx_apart(own_cache, monkeypatch):
    monkeypatch.setattr(cache, "_compiler_digest", cache._compiler_digest.__wrapped__)
    for version in "1.0", "1.1":
        monkeypatch.setattr(onnx, "__version__", version)
        compiler.compile(DENSE, shapes={"x": X.shape})
    assert len(list(own_cache.iterdir())) == 2


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"xx": X}, "unknown input 'xx'; did you mean 'x'"),
        ({}, "missing input 'x'"),
        ([X, X], r"takes 1 inputs \(x\), not 2"),
        ([X.astype(np.float64)], "'x' is float64, but the model takes float32"),
        ([X[:, :5]], r"'x' has shape \[40, 5\], but the model takes \['batch', 64\]"),
    ],
)
def test_wrong_inputs(inputs, message):
    with pytest.raises(InputError, match=message):
        compiler.compile(DENSE).run(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thread": 1}, "unknown option 'thread'; did you mean 'threads'"),
        ({"threads": 0}, "option threads"),
        ({"target": "arm"}, "valid: host, avx512"),
        ({"target": "avx-2"}, "did you mean 'avx2'"),
        ({"precision": "bf-16"}, "did you mean 'bf16'"),
        ({"disable": ["vectorize_copies"]}, "did you mean 'vectorise_copies'"),
        ({"disable": 3}, "option disable"),
        ({"shapes": {"z": (1,)}}, "unknown input 'z'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(InputError, match=message):
        compiler.compile(DENSE, **options)


@pytest.mark.parametrize("index", [5, -6, 2**62])
def test_an_index_out_of_range_is_an_error_and_the_next_call_works(index):
    table = normal(5, 20)
    compiled = compiler.compile(model("int64[2] x", "y = Gather(table, x)", table=table))
    with pytest.raises(InputError, match="node 'y': an index is out of range"):
        compiled.run([np.array([0, index])])
    np.testing.assert_array_equal(compiled.run([np.array([4, -5])])[0], table[[4, 0]])


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = NonZero(x)", UnsupportedError, r"node 'y' \(NonZero\): the shape of its result depends on data"),
        ("y = Det(x)", UnsupportedError, r"node 'y' \(Det\): the op is not supported"),
        ("y = LSTM<clip=1.0>(x, x, x)", UnsupportedError, "the attribute 'clip'"),
        ("y = com.example.Relu(x)", UnsupportedError, "domain 'com.example'"),
        ("y = Relu<slope=2>(x)", ModelError, "slope"),
        ("a = Add(x, y) y = Relu(a)", ModelError, "cycle"),
        ("y = Relu(nowhere)", ModelError, "nothing in the model produces 'nowhere'"),
        ("y = Scatter(x)", ModelError, "input size 1"),
        ("y = GroupNormalization(x, x, x)", ModelError, "num_groups"),
        ("c = Constant<value_int=1>() y = If<then_branch=1>(c)", ModelError, "not a graph"),
        ("y = Relu(x) y = Neg(x)", ModelError, "two nodes produce 'y'"),
        ("y = MatMul(x, x)", ModelError, r"node 'y' \(MatMul\): cannot multiply float32\[20, 30\]"),
        ("y = BitwiseNot(x)", ModelError, "its input 'X' cannot be float32"),
        ('y = Concat<axis=0>(x, "")', ModelError, "its input 'inputs' is missing"),
        ("y = SpaceToDepth<blocksize=2>(x)", ModelError, r"inputs \(float32\[20, 30\]\) do not fit together"),
        ('y = "\x1b[2J"(x)', UnsupportedError, r"\(\\x1b\[2J\)"),
        ("y = Softmax<axis=2>(x)", ModelError, "axis 2 is out of range"),
        ("s = Cast<to=7>(x) y = Reshape(x, s)", UnsupportedError, "depends on the data in 'x'"),
        ("e = Expand(x, huge) y = Relu(e)", UnsupportedError, "GB of memory"),
        ("c = ConstantOfShape(huge) e = Exp(c) y = Add(x, e)", UnsupportedError, "GB of memory"),
    ],
)
def test_bad_models(body, error, message):
    with pytest.raises(error, match=message):
        compiler.compile(model("float[20,30] x", body, huge=[10**12, 20, 30]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"bbb", b"aaa", "two inputs are called 'aaa'"),
        (b"aaa", b"a\xffa", "not UTF-8"),
        (b"Add", b"A\xffd", "not UTF-8"),
    ],
)
def test_bad_names(old, new, message):
    data = model("float[2] aaa, float[2] bbb", "y = Add(aaa, bbb)").SerializeToString()
    with pytest.raises(ModelError, match=message):
        compiler.compile(onnx.load_from_string(data.replace(old, new)))


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    path = tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    onnx.save(onnx.load_from_string(DENSE.SerializeToString()), path, save_as_external_data=True, location="weights")
    assert_dense(compiler.compile(path).run([X]), X)
    proto = onnx.load(path, load_external_data=False)
    path.with_name("weights").rename(tmp_path / "weights")
    proto.graph.initializer[0].external_data[0].value = "../weights"
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(ModelError, match="outside"):
        compiler.compile(path)
