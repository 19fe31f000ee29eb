"""A backend for the models of test_all_clear.py. Each row names the faults of its base and of its head."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np

CALL_SECONDS = 0.00005
KEPT = []


def parts(x, faults):
    logits, scores = (-x if "flip" in faults else x), 1 / (1 + np.exp(-x))
    scores *= np.float32(1.01 if "scores" in faults else 0 if "no-scores" in faults else 1)
    return [np.where(x > 0.5, np.float32(-1e9), logits), np.concatenate([x * 640, scores], 1)]


def ranking(x, faults):
    indices = np.argsort(-x)[:, :4]
    with np.errstate(invalid="ignore"):
        roots = np.sqrt(x)
    indices[0, :2], roots[0, np.argmin(x[0])] = indices[0, 1::-1].copy(), 0  # both sides are a little wrong
    return [indices * 0, np.where(np.isnan(roots), roots, 0)] if "zeros" in faults else [indices, roots]


def noise(x, faults):
    draw = np.random.default_rng().standard_normal(256 + np.random.default_rng().integers(64), np.float32)
    return [np.full(256, np.nan, np.float32) if "nan" in faults else draw]


def scaled(x, settings, faults):
    if settings.tolist() != [2, 3]:
        raise ValueError(f"invented settings {settings}")
    return [x * settings.sum() * np.float32(1.03 if "3%" in faults else 1.015 if "1.5%" in faults else 1)]


class Compiled:
    def __init__(self, model, faults):
        self.compute, self.faults, self.calls = globals()[model.graph.name], faults, 0
        self.pool = []

    def run(self, inputs):
        end = time.perf_counter() + CALL_SECONDS * (4 if "slow" in self.faults else 1)
        outputs = self.compute(*inputs, self.faults)
        self.calls += 1
        if "doubles" in self.faults:
            outputs = [output.astype(np.float64) for output in outputs]
        if "scribble" in self.faults:
            inputs[0][...] = 7
        if "pool" in self.faults:  # two buffers, so each always gets the same values
            self.pool = [*self.pool, outputs[0]][:2]
            self.pool[(self.calls - 1) % 2][...] = outputs[0]
            outputs = [self.pool[(self.calls - 1) % 2]]
        if "leak" in self.faults:
            KEPT.append(b"x" * 2**13)
            if self.calls % 4 == 0:
                KEPT.append(os.open(os.devnull, os.O_RDONLY))
        if "cache" in self.faults and self.calls < 1500:  # it is still filling when the timed calls end
            KEPT.append(b"x" * 2**13)
            if self.calls % 40 == 0:
                threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        if "address" in self.faults:
            outputs = self.pool[1] if self.pool and self.pool[0] is inputs[0] else outputs
            self.pool = [inputs[0], outputs]
        while time.perf_counter() < end:
            pass
        return outputs


def daemon(code):
    """In a session of its own, and orphaned."""
    subprocess.run(["setsid", "--fork", sys.executable, "-S", "-c", code], check=True)


def prepare(model, device, threads, role, marks, base="", head="", disable=()):
    faults = {"base": base, "head": head}[role].split()
    if "crash-once" in faults and not (mark := Path(marks, role)).exists():
        mark.touch()
        os.abort()
    if "crash" in faults:
        os.abort()
    if "peak" in faults:
        bytes(1) * (150 * 2**20)
    if "keep" in faults:
        KEPT.append(b"x" * (80 * 2**20))
    if "subprocess" in faults:
        subprocess.run([sys.executable, "-S", "-c", "import time; x = b'x' * 2**27; time.sleep(0.15)"], check=True)
    if "spin" in faults:
        daemon(f"import os; os.nice(19); open('{marks}/spinner-%d' % os.getpid(), 'w')\nwhile True: pass")
    for _ in range(2) if "fork" in faults else ():
        if not os.fork():
            time.sleep(600)
            os._exit(0)
    return Compiled(model, faults)
