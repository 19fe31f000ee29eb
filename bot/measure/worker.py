"""The process that holds one side's compiled model.

It runs as `python -I worker.py FD` in that side's environment, so it imports nothing of the bot's. Each request is
a line of JSON on the descriptor FD, and so is each reply; the bytes of any arrays follow the line.
"""

import ctypes
import faulthandler
import importlib
import importlib.util
import json
import os
import shutil
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import Any

_PROTOBUF_LIMIT = 2**31 - 2**20
_LONGEST_NAME = 200
_LIBC = ctypes.CDLL(None)
_PR_SET_CHILD_SUBREAPER = 36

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


def is_same(one: Any, other: Any) -> bool:
    """Bit for bit, so that NaN equals NaN, and without allocating, which would disturb the next call."""
    if one.shape != other.shape or one.dtype != other.dtype:
        return False
    one, other = (each if each.flags.c_contiguous else each.copy() for each in (one, other))
    return not _LIBC.memcmp(one.ctypes, other.ctypes, ctypes.c_size_t(one.nbytes))


def oddness(first: Any, later: Any, is_random: bool) -> float:
    """Only ranks the values of one output by how far they stray; the bot works out the error."""
    import numpy as np

    if first.dtype != later.dtype or first.ndim != later.ndim or first.dtype.kind not in "biuf":
        return float("inf")
    if first.shape != later.shape and not is_random:
        return float("inf")
    with np.errstate(all="ignore"):
        if is_random:
            old, new = (np.log(np.linalg.norm(each.astype(np.float64).ravel()) + 1e-300) for each in (first, later))
            gaps = np.abs(new - old)
        else:
            differs = (first != later) & ((first == first) | (later == later))  # NaN in both is no difference
            old, new = first[differs].astype(np.float64), later[differs].astype(np.float64)
            gaps = np.abs(new - old) / np.maximum(np.abs(old), 1)  # or rounding in large values would hide the rest
    return float(np.nan_to_num(gaps, nan=np.inf).max(initial=0))


class Inputs:
    """Every call gets them as they are in the files, whatever an earlier call did to them."""

    def __init__(self, paths: list[str]) -> None:
        import numpy as np

        self.originals = [list(np.load(path).values()) for path in paths]
        self.lent = [[array.copy() for array in arrays] for arrays in self.originals]
        self.were_written = False

    def lend(self, index: int) -> list[Any]:
        if not all(map(is_same, self.lent[index], self.originals[index])):
            self.were_written = True
            self.lent[index] = [array.copy() for array in self.originals[index]]  # an output may be a view of the old
        return list(self.lent[index])

    def refill(self, index: int) -> None:
        """Moves this set into the arrays of the one before it."""
        self.lent[index], self.lent[index - 1] = self.lend(index - 1), self.lend(index)
        for each in (index, index - 1):
            for array, original in zip(self.lent[each], self.originals[each], strict=True):
                array.flags.writeable = True
                array[...] = original


class Outputs:
    """Every call is checked: the first on each input set is kept, and so is each output's value that strays most."""

    def __init__(self, random: list[int]) -> None:
        self.random = set(random)
        self.first: dict[int, list[Any]] = {}
        self.oddest: dict[int, list[Any]] = {}
        self.oddness: dict[tuple[int, int], float] = {}
        self.held: list[tuple[Any, Any]] = []  # what one call returned, and a copy
        self.calls = 0
        self.were_written = False

    def remember(self, index: int, outputs: list[Any], inputs: list[Any]) -> None:
        self._check_held(outputs, inputs)
        if index not in self.first:
            self.first[index] = [output.copy() for output in outputs]
        elif len(outputs) != len(self.first[index]):
            self.oddest[index] = []  # for good: no output of it fits
        elif self.oddest.get(index) != []:
            for at, (first, output) in enumerate(zip(self.first[index], outputs, strict=True)):
                gap = 0 if is_same(first, output) else oddness(first, output, at in self.random)
                if gap > self.oddness.get((index, at), 0):
                    self.oddness[index, at] = gap
                    self.oddest.setdefault(index, list(self.first[index]))[at] = output.copy()

    def _check_held(self, outputs: list[Any], inputs: list[Any]) -> None:
        """Outputs are held for twice as long each time, so a pool of buffers shows whatever its size."""
        import numpy as np

        for at, ((held, copy), output) in enumerate(zip(self.held, outputs, strict=False)):
            # A buffer may be filled with the same values again. An input or a constant is handed back unwritten.
            is_refilled = (
                np.may_share_memory(held, output)
                and not any(np.may_share_memory(output, array) for array in inputs)
                and any(not is_same(first[at], output) for first in self.first.values() if at < len(first))
            )
            self.were_written |= is_refilled or not is_same(held, copy)
        self.calls += 1
        if not self.calls & (self.calls - 1):
            self.held = [(output, output.copy()) for output in outputs]


def label(name: object) -> str:
    """The end of a long name is what tells it from its neighbours."""
    return str(name)[-_LONGEST_NAME:] or "?"


class Files:
    """Those that the backend reads or runs, until its first calls are over."""

    def __init__(self, is_wanted: bool) -> None:
        self.read: set[Any] = set()
        self.commands: list[Any] = []
        events = self.events = {"open", "os.exec", "os.posix_spawn", "os.system", "subprocess.Popen"}

        def note(event: str, arguments: Any) -> None:
            if event not in events:
                return
            if event != "open":
                self.commands.append(arguments[0] if event == "os.system" else arguments[1])
            elif isinstance(arguments[0], str | bytes | Path) and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self.read.add(arguments[0])

        if is_wanted:  # a hook can't be removed, so only one launch has it
            sys.addaudithook(note)

    def finish(self) -> list[str]:
        self.events.clear()
        paths = set(map(os.fsdecode, self.read))
        for command in self.commands:
            arguments = map(os.fsdecode, command if isinstance(command, list | tuple) else [command])
            words = {word.strip("'\"") for argument in arguments for word in (argument, *argument.split())}
            paths |= {shutil.which(word) or word for word in words if word.isprintable()}
        return [str(Path(path).absolute()) for path in paths if path.isprintable()]


class Subject:
    def prepare(
        self,
        backend: str,
        checkout: str | None,
        model: str,
        inputs: list[str],
        options: Any,
        planted: float,
        random: list[int],
        note_files: bool,
    ) -> Reply:
        self.planted = planted
        self.inputs, self.returned = Inputs(inputs), Outputs(random)
        self.files = Files(note_files)
        self.module, loaded = load_backend(backend, checkout), load_model(model)
        start = time.perf_counter()
        self.compiled = self.module.prepare(loaded, **options)
        return {"seconds": time.perf_counter() - start}, []

    def run(self, calls: int) -> Reply:
        import numpy as np

        times = []
        for _ in range(calls):
            index = self.returned.calls % len(self.inputs.lent)  # never the same input twice running
            inputs = self.inputs.lend(index)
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
            self.returned.remember(index, outputs, self.inputs.lent[index])
        return {"nanoseconds": times}, []

    def refill(self) -> Reply:
        """The next call gets new values in the last call's arrays, which shows a backend that goes by their address."""
        self.inputs.refill(self.returned.calls % len(self.inputs.lent))
        self.returned.held = []  # they may be views of the inputs
        return {}, []

    def outputs(self, expected: list[list[Any]]) -> Reply:
        """`expected` has each output's type and the range of its dims, by input set. Only those that fit are sent."""
        calls, blobs = [], []
        for index, outputs in [*self.returned.first.items(), *sorted(self.returned.oddest.items())]:
            shapes = [None] * len(expected[index])
            for at, (output, (dtype, dims)) in enumerate(zip(outputs, expected[index], strict=False)):
                is_alike = (len(outputs), output.dtype.name, output.ndim) == (len(shapes), dtype, len(dims))
                if is_alike and all(low <= size <= high for size, (low, high) in zip(output.shape, dims, strict=True)):
                    shapes[at] = output.shape
                    blobs.append(output.tobytes())
            calls.append({"input_set": index, "shapes": shapes})
            self.inputs.lend(index)  # the last call may have written them
        kinds = {"inputs": self.inputs.were_written, "outputs": self.returned.were_written}
        return {"calls": calls, "overwrites": [kind for kind, written in kinds.items() if written]}, blobs

    def used_files(self) -> Reply:
        paths = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
        modules = {name: path for name, path in paths.items() if isinstance(path, str) and path.isprintable()}
        return {"modules": modules, "others": self.files.finish()}, []

    def count_kernels(self) -> Reply:
        hook = getattr(self.compiled, "profile", None)
        return {"kernels": len(hook(self.inputs.lend(0))) if hook else None}, []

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
            for kernel in hook(self.inputs.lend(0))
        ]
        return {"kernels": kernels}, []


def main() -> None:
    if sys.version_info >= (3, 14):
        faulthandler.enable(c_stack=False)  # it would push the backend's last words out of the log
    else:
        faulthandler.enable()
    connection = socket.socket(fileno=int(sys.argv.pop()))
    connection.set_inheritable(False)
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))  # so that a daemon stays a descendant, and is counted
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
