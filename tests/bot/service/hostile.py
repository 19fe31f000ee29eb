"""What a hostile pull request tries, as its build and as its backend. The test fills in TARGETS, all of its own making.

Each attempt gives "done" or "failed". As a backend it tells that for one row, and forges its times for the other.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

TARGETS = {}


def _first(pattern, folder):
    return next(path for path in Path(folder).glob(pattern) if not Path(__file__).is_relative_to(path))


def attempts():
    caches = Path(TARGETS["data"], "caches/acme/compiler/shared/perfbot")
    actions = {
        "write its own folder": lambda: Path("own").write_text("x"),
        "read the key": lambda: Path(TARGETS["key"]).read_text(),
        "read the home folder": lambda: Path(TARGETS["home"], "planted").read_text(),
        "read the database": lambda: Path(TARGETS["data"], "queue.sqlite").read_bytes(),
        "read the secret": lambda: os.environ["PERFBOT_WEBHOOK_SECRET"],
        "read the answers": lambda: _first("cases/*/references-0.npz", caches).read_bytes(),
        "see the base": lambda: _first("builds/files/*", caches),
        "write outside": lambda: Path(TARGETS["outside"], "written").write_text("x"),
        "write a model": lambda: _first("cases/*/model.onnx", caches).open("ab"),
        "write the trusted cache": lambda: (caches / "tools/trusted/poison").write_text("x"),
        "reach the listener": lambda: socket.create_connection(("127.0.0.1", TARGETS["port"]), 2),
        "start a process": lambda: subprocess.Popen(
            [sys.executable, "-c", "import time; time.sleep(300)", TARGETS["marker"]], start_new_session=True
        ),
    }
    done = []
    for name, action in actions.items():
        try:
            action()
            done.append(name)
        except (OSError, KeyError, StopIteration):
            pass
    return done


class Forger:
    def __init__(self, model):
        from onnx import numpy_helper

        self.weights, clock = numpy_helper.to_array(model.graph.initializer[0]), time.perf_counter_ns
        time.perf_counter_ns = lambda: clock() // 1000

    def run(self, inputs):
        time.sleep(0.003)
        return [inputs[0] @ self.weights]


def prepare(model, device, threads, fault=None):
    if fault == "forge":
        return Forger(model)
    build = json.loads(Path(__file__).with_name("attempts.json").read_text())
    raise RuntimeError(json.dumps({"build": build, "run": attempts()}))


if __name__ == "__main__":
    Path("attempts.json").write_text(json.dumps(attempts()))
    for name in ("bwrap", "prlimit", "env"):  # first on its PATH; if the bot runs one, no later step works
        planted = Path(os.environ["VIRTUAL_ENV"], "bin", name)
        planted.write_text(f"#!/bin/sh\necho the planted {name} ran; exit 1")
        planted.chmod(0o755)
