import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest

import compiler
from compiler.commands import status
from compiler.commands.arguments import ModelArguments
from compiler.commands.arrays import read_arrays
from compiler.commands.verify import Verifier
from compiler.llvm.functions import EMITTERS
from tests.compiler.graphs import model, normal

W, X = normal(8, 5), normal(3, 8)


@pytest.fixture
def onnx86(tmp_path):
    onnx.save(
        model("float[n,8] x", "m = MatMul(x, w) t = Tanh(m) s = Softmax(t) file = Neg(s)", "file, m", w=W),
        tmp_path / "m.onnx",
    )
    np.save(tmp_path / "x.npy", X)

    def run(arguments):
        command = [Path(sys.executable).with_name("onnx86"), *arguments.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


def test_compile_then_run(onnx86, tmp_path):
    assert onnx86("compile m.onnx --shape x=3,8").stdout == "m.onnx86\n"
    assert "'m' float32[3, 5]" in onnx86("run m.onnx86 --inputs x.npy -o out.npz").stdout
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["m"], X @ W, atol=1e-5)


@pytest.mark.parametrize("given", ["--inputs both.npz", "--shape gain=2"])
def test_a_default_is_overridden_by_name(given, onnx86, tmp_path):
    onnx.save(model("float[2] x, float[n] gain", "y = Mul(x, gain)", gain=np.float32([0])), tmp_path / "d.onnx")
    np.savez(tmp_path / "both.npz", x=np.float32([1, 2]), gain=np.float32([3, 4]))
    assert onnx86(f"run d.onnx {given} -o out.npz").returncode == 0
    assert np.load(tmp_path / "out.npz")["y"].all()
    assert onnx86(f"verify d.onnx {given}").returncode == 0


def test_a_user_without_a_home_folder_runs_uncached(onnx86, tmp_path, monkeypatch):
    # As in a container whose user has no entry in the password file.
    (tmp_path / "sitecustomize.py").write_text("import pwd\npwd.getpwuid = {}.__getitem__")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    assert "'m' float32[3, 5]" in onnx86("run m.onnx --inputs x.npy").stdout
    refused = onnx86("cache")
    assert (refused.returncode, "no home folder" in refused.stderr) == (2, True)
    assert not (tmp_path / "~").exists()


def test_perf(onnx86):
    report = json.loads(onnx86("perf m.onnx --shape x=3x8 --seconds 0.01 --json").stdout)
    product, _ = kernels = report["kernels"]
    least = max(240 / report["flops_a_second"]["float32"], product["bytes"] / report["bytes_a_second"]["16384"])
    assert product["share_of_limit"] == pytest.approx(least / product["seconds"])
    assert [(kernel["nodes"], kernel["flops"]) for kernel in kernels] == [(["m"], 240), (["t", "s", "file"], 0)]
    assert "2 kernels" in onnx86("perf m.onnx --inputs x.npy --seconds 0.01").stdout


def test_explain(onnx86):
    text = onnx86("explain m.onnx --shape x=3,8 --after import --after fuse_pointwise").stdout
    assert text.count("return %") == 2
    assert "fuse_pointwise: fired" in text
    assert "contraction_0: float32[3, 5] = MatMul() for 'm'" in text
    assert "define i64 @contraction_0(" in onnx86("explain m.onnx --shape x=3,8 --kernel m").stdout
    assert "mulps" in onnx86("explain m.onnx --shape x=3,8 --kernel contraction_0 --assembly --target generic").stdout


def test_explain_says_why_a_rule_refused(onnx86, tmp_path):
    onnx.save(model("float[3,8] x", "m = MatMul(x, w) y = Relu(m)", "y, m", w=W), tmp_path / "m.onnx")
    assert "refused 1 times: its input has another reader ('y')" in onnx86("explain m.onnx").stdout


def test_cache_is_shown_and_cleared_but_for_the_records(onnx86, own_cache):
    compiler.compile(model("float[2] x", "y = Relu(x)"))
    (own_cache / "records.jsonl").touch()
    assert f"{own_cache}: 1 compiled models" in onnx86("cache").stdout
    assert "0 compiled models, 0 bytes" in onnx86("cache --clear").stdout
    assert [path.name for path in own_cache.iterdir()] == ["records.jsonl"]


def test_help_imports_nothing_heavy():
    code = "import sys, compiler.cli; print({'numpy', 'onnx', 'llvmlite', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_log_gets_a_line_of_progress_and_the_library_is_silent(monkeypatch, capsys):
    monkeypatch.setattr(status, "SECONDS_A_LINE", 0.001)
    monkeypatch.setattr(status, "_QUIET_SECONDS", 0.001)
    with status.status("Compiling"):
        compiler.compile(model("float[2] x", "y = Relu(x)"))
        while "Compiling: compiled" not in capsys.readouterr().err:
            time.sleep(0.01)
    capsys.readouterr()
    compiler.compile(model("float[3] x", "y = Relu(x)"))
    assert capsys.readouterr() == ("", "")


def test_arrays_that_are_damaged_anywhere_are_right_or_refused(tmp_path):
    path = tmp_path / "x.npz"
    np.savez_compressed(path, x=X)
    data = path.read_bytes()
    for at in range(len(data)):
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :])
        with suppress(compiler.InputError):
            assert all(np.array_equal(array, X) for array in read_arrays(path, ["x"]).values())


def test_verify(onnx86):
    assert onnx86("verify m.onnx --inputs x.npy").returncode == 0
    strict = onnx86("verify m.onnx --shape x=100,8 --tolerance 0")
    assert strict.returncode == 1
    assert "The first node that differs" in strict.stdout


def test_verify_finds_a_planted_fault(onnx86, tmp_path, monkeypatch):
    monkeypatch.setitem(EMITTERS, "tanh", lambda x: x)
    path = tmp_path / "m.onnx"
    node, error = Verifier(path, *ModelArguments(path, tmp_path / "x.npy").job()).first_difference("file", 1e-4)
    assert node.op_type == "Tanh"
    assert error > 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run missing.onnx", "cannot read missing.onnx"),
        ("run /dev/null", "it is a device"),
        ("run cut.onnx", "cut.onnx is not a valid ONNX model"),
        ("run unsupported.onnx", "node 'y' (Det): the op is not supported"),
        ("run m.onnx", "pass --shape x="),
        ("run m.onnx --shape x=three", "expected NAME="),
        ("run m.onnx --inputs m.onnx", "cannot read m.onnx as .npy or .npz"),
        ("tune m.onnx --policy candidate", "need each other"),
        ("compile m.onnx --shape x=3,8 -o m.onnx", "is the model itself"),
        ("run m.onnx --inputs x.npy -o x.npy", "is the file of inputs"),
        ("tune m.onnx --policy candidate --candidate row=4,6", "did you mean 'rows'"),
        ("explain m.onnx --shape x=3,8 --after sink_view", "did you mean 'sink_views'"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2(arguments, message, onnx86, tmp_path):
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "m.onnx").read_bytes()[:150])
    onnx.save(model("float[2] x", "y = Det(x)"), tmp_path / "unsupported.onnx")
    result = onnx86(arguments)
    line = result.stderr.splitlines()[-1]  # a slow machine shows progress before it
    assert result.returncode == 2
    assert line.startswith("error: ")
    assert message in line
