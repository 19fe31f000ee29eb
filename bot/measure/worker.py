"""The process that holds one side's compiled model.

It runs as `python -I worker.py FD` in that side's environment, so it imports nothing of the bot's. Each request is
a line of JSON on the descriptor FD, and so is each reply; the bytes of any arrays follow the line.
"""

import faulthandler
import importlib
import importlib.util
import json
import os
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import Any

_PROTOBUF_LIMIT = 2**31 - 2**20
_LONGEST_NAME = 200

Reply = tuple[dict[str, Any], list[bytes]]


def load_backend(name: str, checkout: str | None) -> Any:
    if checkout:
        sys.path.append(checkout)  # last, so an installed package wins over its own unbuilt source
    if not Path(name).is_absolute():
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location("perfbot_adapter", name)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def load_model(path: str) -> Any:
    import onnx

    model = onnx.load(path, load_external_data=False)
    locations = {e.value for tensor in model.graph.initializer for e in tensor.external_data if e.key == "location"}
    files = [Path(path), *(Path(path).parent / location for location in locations)]
    if sum(file.stat().st_size for file in files) > _PROTOBUF_LIMIT:
        return path
    onnx.load_external_data_for_model(model, str(Path(path).parent))
    return model


def distance(first: list[Any], second: list[Any]) -> float:
    """Only ranks calls by how odd they are; the bot works out the error."""
    import numpy as np

    if [(a.shape, a.dtype) for a in first] != [(b.shape, b.dtype) for b in second]:
        return float("inf")
    gaps = [0.0]
    for a, b in zip(first, second, strict=True):
        if not np.array_equal(a, b):
            differs = (a != b) & ((a == a) | (b == b))  # NaN in both is no difference
            gap = np.abs(a[differs].astype(np.float64) - b[differs].astype(np.float64))
            gaps.append(float(np.nan_to_num(gap, nan=np.inf).max(initial=0)))
    return max(gaps)


def label(name: object) -> str:
    """The end of a long name is what tells it from its neighbours."""
    return str(name)[-_LONGEST_NAME:] or "?"


class Subject:
    def prepare(
        self, backend: str, checkout: str | None, model: str, inputs: list[str], options: Any, planted: float
    ) -> Reply:
        import numpy as np

        self.planted = planted
        self.input_sets = [list(np.load(path).values()) for path in inputs]
        self.calls = 0
        self.first_outputs: dict[int, list[Any]] = {}
        self.oddest: list[tuple[int, list[Any]]] = []
        self.oddest_distance = 0.0
        self.module, loaded = load_backend(backend, checkout), load_model(model)
        start = time.perf_counter()
        self.compiled = self.module.prepare(loaded, **options)
        return {"seconds": time.perf_counter() - start}, []

    def run(self, calls: int) -> Reply:
        import numpy as np

        times = []
        for _ in range(calls):
            index = self.calls % len(self.input_sets)  # never the same input twice running
            self.calls += 1
            inputs = list(self.input_sets[index])
            start = time.perf_counter_ns()
            returned = self.compiled.run(inputs)
            outputs = [np.asarray(output) for output in returned]  # a lazy output is paid for here
            if self.planted:
                end = start + (time.perf_counter_ns() - start) * (1 + self.planted)
                while time.perf_counter_ns() < end:
                    pass
            times.append(max(1, time.perf_counter_ns() - start))
            if not isinstance(returned, list | tuple):
                raise TypeError(f"run() must return a list of outputs, not {type(returned).__name__}")
            self._remember(index, outputs)
        return {"nanoseconds": times}, []

    def _remember(self, index: int, outputs: list[Any]) -> None:
        """Every call is checked: the first on each input set is kept, and so is the one that strays furthest."""
        if index not in self.first_outputs:
            self.first_outputs[index] = [output.copy() for output in outputs]
        elif (gap := distance(self.first_outputs[index], outputs)) > self.oddest_distance:
            self.oddest_distance, self.oddest = gap, [(index, [output.copy() for output in outputs])]

    def outputs(self, expected: list[list[Any]]) -> Reply:
        """`expected` has the type and shape of each output, by input set. Only outputs that fit it are sent."""
        calls, blobs = [], []
        for index, outputs in [*self.first_outputs.items(), *self.oddest]:
            fits = [
                [output.dtype.name, list(output.shape)] == want
                for output, want in zip(outputs, expected[index], strict=False)
            ]
            if len(outputs) != len(expected[index]):
                fits = [False] * len(expected[index])
            calls.append({"input_set": index, "fits": fits})
            blobs += [output.tobytes() for output, fit in zip(outputs, fits, strict=False) if fit]
        return {"calls": calls}, blobs

    def count_kernels(self) -> Reply:
        hook = getattr(self.compiled, "profile", None)
        return {"kernels": len(hook(list(self.input_sets[0]))) if hook else None}, []

    def describe(self) -> Reply:
        counts, passes = getattr(self.compiled, "pass_counts", None), getattr(self.module, "passes", None)
        return {
            "pass_counts": {label(name): int(count) for name, count in counts().items()} if counts else None,
            # In a package, `passes` may as well be a submodule.
            "passes": [label(name) for name in passes()] if callable(passes) else None,
        }, []

    def profile(self) -> Reply:
        if not (hook := getattr(self.compiled, "profile", None)):
            return {"kernels": None}, []
        kernels = [
            {
                "name": label(kernel["name"]),
                "kind": label(kernel["kind"]),
                "nodes": [label(node) for node in kernel["nodes"] if node],
                "seconds": [float(kernel["seconds"])],
            }
            for kernel in hook(list(self.input_sets[0]))
        ]
        return {"kernels": kernels}, []


def main() -> None:
    if sys.version_info >= (3, 14):
        faulthandler.enable(c_stack=False)  # it would push the backend's last words out of the log
    else:
        faulthandler.enable()
    connection = socket.socket(fileno=int(sys.argv.pop()))
    connection.set_inheritable(False)
    subject = Subject()
    for line in connection.makefile("rb"):
        request = json.loads(line)
        if cores := request.pop("cores", None):
            os.sched_setaffinity(0, cores)  # before numpy or the backend can start a thread
        try:
            reply, blobs = getattr(subject, request.pop("do"))(**request)
        except Exception as error:
            traceback.print_exc()
            reply, blobs = {"error": f"{type(error).__name__}: {error}".encode(errors="replace").decode()[:10_000]}, []
        for part in (json.dumps(reply).encode() + b"\n", *blobs):
            connection.sendall(part)


if __name__ == "__main__":
    main()
