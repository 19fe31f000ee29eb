import subprocess
import sys

import numpy as np
import pytest

from bot.measure.adapters import openvino_backend


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_openvino_never_falls_back_to_bf16(precision, matmul_model):
    prepared = openvino_backend.prepare(matmul_model, threads=1, precision=precision)
    x = np.ones((1, 8), np.float32)
    (plain,) = np.array(prepared.run([x]))
    (nudged,) = prepared.run([x * np.float32(1 + 2**-9)])  # fp16 holds this, and bf16 rounds it to 1
    assert (plain != nudged).any()


def test_openvino_never_loads_its_telemetry(tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("open('loaded', 'w'); raise ImportError")
    for module, loads in ((openvino_backend.__name__, False), ("openvino", True)):
        subprocess.run([sys.executable, "-c", f"import {module}"], cwd=tmp_path, check=True)
        assert (tmp_path / "loaded").exists() == loads
