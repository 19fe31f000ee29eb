import contextlib
import hashlib
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from bench_suite import onnx_files
from bench_suite.cases import build_case, read_arrays
from bench_suite.errors import SuiteError
from bench_suite.suites import Row

SCALE = "(float[N, 300] x) => (float[N, 300] y) { y = Mul(x, w) }"
TWOS = np.full(300, 2, "f4")


def build(source, **keys):
    return build_case(Row(name="row", source=str(source), **keys))


def factor(case):
    """What the case's model multiplies by."""
    return (read_arrays(case.references[0])[0] / read_arrays(case.inputs[0])[0]).mean()


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_model_cut_at_any_byte_is_refused(write_model):
    path = write_model("(float[N, 2] x) => (float[N, 2] y) { y = Mul(x, w) }", w=TWOS[:2])
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(SuiteError, match="corrupt or truncated"):
            build(path)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_damaged_model_gives_a_case_or_a_suite_error(write_model, capfd):
    path = write_model("(int64[N, 2] x) => (float[N, 2] y) { y = Gather<axis=0>(w, x) }", external=True, w=TWOS)
    whole = path.read_bytes()
    refused = 0
    for position in range(len(whole)):
        for mask in (0x01, 0x80):
            path.write_bytes(whole[:position] + bytes([whole[position] ^ mask]) + whole[position + 1 :])
            refused += 1
            with contextlib.suppress(SuiteError):
                build(path)
                refused -= 1
    assert refused > len(whole)
    assert capfd.readouterr().out == ""


def test_missing_mismatched_and_placeholder_files(write_model, tmp_path):
    with pytest.raises(SuiteError, match="no model file at"):
        build(tmp_path / "absent.onnx")
    with pytest.raises(SuiteError, match="but the suite expects 0000"):
        build(write_model(SCALE, w=TWOS), sha256="0" * 64)
    (tmp_path / "lfs.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(SuiteError, match="Git LFS pointer"):
        build(tmp_path / "lfs.onnx")


def test_external_data_is_part_of_the_content(write_model, tmp_path):
    path = write_model(SCALE, external=True, w=TWOS)
    assert factor(build(path)) == 2
    (tmp_path / "weights.bin").write_bytes((TWOS * 2).tobytes())
    assert factor(build(path)) == 4
    (tmp_path / "weights.bin").write_bytes(TWOS[:10].tobytes())
    with pytest.raises(SuiteError, match="bad external data"):
        build(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(SuiteError, match="needs the external data file"):
        build(path)


@pytest.mark.parametrize("location", ["../outside.bin", "{tmp_path}/outside.bin", "link.bin"])
def test_external_data_never_comes_from_outside_the_folder(write_model, tmp_path, location):
    path = write_model(SCALE, "inside/model.onnx", external=True, w=TWOS)
    (tmp_path / "outside.bin").write_bytes(TWOS.tobytes())
    (tmp_path / "inside/link.bin").symlink_to(tmp_path / "outside.bin")
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(tmp_path=tmp_path)
    path.write_bytes(model.SerializeToString())
    with pytest.raises(SuiteError, match="outside its folder"):
        build(path)


def test_weights_too_large_for_one_file_go_beside_the_model(write_model, monkeypatch):
    monkeypatch.setattr(onnx_files, "MAX_INLINE_BYTES", 100)
    case = build(write_model(SCALE, w=TWOS))
    assert case.model.stat().st_size < TWOS.nbytes
    assert factor(case) == 2


def test_a_url_is_downloaded_once(write_model, server):
    path = write_model(SCALE, "www/model.onnx", w=TWOS)
    digest = sha256(path)
    assert factor(build(f"{server}/model.onnx", sha256=digest.upper())) == 2
    path.unlink()
    assert factor(build(f"{server}/model.onnx", sha256=digest, batch=2)) == 2


@pytest.mark.parametrize(("file", "message"), [("model.onnx", "but the suite expects"), ("absent.onnx", "HTTP 404")])
def test_a_failed_download_keeps_nothing_and_shows_no_secret(write_model, server, cache, file, message):
    write_model(SCALE, "www/model.onnx", w=TWOS)
    with pytest.raises(SuiteError, match=message) as caught:
        build(f"{server.replace('//', '//user:hunter2@')}/{file}?token=hunter2", sha256="0" * 64)
    assert "hunter2" not in str(caught.value)
    assert not list(cache.glob("downloads/*"))


def test_a_hub_model_comes_with_its_external_data(write_model, server, tmp_path):
    write_model(SCALE, "www/owner/repo/resolve/v1/onnx/model.onnx", external=True, w=TWOS)
    source = "hf://owner/repo@v1/onnx/model.onnx"
    # The hub's client reads its endpoint on import, so it gets a process of its own.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": server, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    script = f"from bench_suite.downloads import download_from_hub; download_from_hub({source!r})"
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert factor(build(source)) == 2


@pytest.mark.parametrize(
    "source", ["hf://owner/repo", "hf://owner/repo/../../model.onnx", "hf://owner/repo//model.onnx"]
)
def test_a_malformed_hub_source(source):
    with pytest.raises(SuiteError, match="hf://OWNER/REPO"):
        build(source)
