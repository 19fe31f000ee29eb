"""A backend for y = x @ w that takes a set time, and goes wrong on request.

A row's `fault` option applies to the sides that are `armed`.
"""

import ctypes
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from onnx import numpy_helper

CALL_SECONDS = 0.00005
SCALE = 1
CHILDREN = []


class Compiled:
    def __init__(self, weights, fault):
        self.weights, self.fault = weights, fault
        self.calls, self.previous = 0, None

    def run(self, inputs):
        self.calls += 1
        stall = 40 if self.fault == "stall" and self.calls % 10 == 0 else 1
        end = time.perf_counter() + CALL_SECONDS * stall
        output = inputs[0] @ self.weights * np.float32(SCALE)
        match self.fault:
            case "crash" if self.calls == 20:
                print("about to crash")
                ctypes.string_at(0)
            case "hang" if self.calls == 20:
                time.sleep(600)
            case "cores":
                print(*os.sched_getaffinity(0))
                sys.exit(1)
            case "stale":
                output, self.previous = (output if self.previous is None else self.previous), output
            case "glitch" if self.calls == 77:
                output[0, 3] += 1
            case "shape":
                output = output[0]
        while time.perf_counter() < end:
            pass
        return [output]

    def profile(self, inputs):
        if self.fault == "glitch":
            raise NotImplementedError
        return [{"name": "matmul", "kind": "matmul", "nodes": [], "seconds": CALL_SECONDS}]


def prepare(model, device, threads, fault=None, armed=False, pids=None):
    if unsupported := {node.op_type for node in model.graph.node} - {"MatMul"}:
        raise NotImplementedError(f"no kernel for {unsupported.pop()}")
    fault = fault if armed else None
    if pids:
        child = subprocess.Popen(["sleep", "600"])
        with Path(pids).open("a") as file:
            print(os.getpid(), child.pid, file=file)
    if fault == "memory":
        hoard = np.ones(2**29, np.uint8)
        time.sleep(600)
        del hoard
    if fault == "fat-child":
        hoard = [sys.executable, "-c", "hoard = b'x' * 2**27; print(flush=True); input()"]
        CHILDREN.append(child := subprocess.Popen(hoard, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        child.stdout.readline()
    if fault == "exit":
        print("noise\n" * 200_000, "last words")
        sys.exit(7)
    if fault == "disk":
        Path("/dev/full").write_text("code")
    if fault == "tell":
        raise RuntimeError(f"cores={len(os.sched_getaffinity(0))} compiler={importlib.util.find_spec('compiler')}")
    return Compiled(numpy_helper.to_array(model.graph.initializer[0]), fault)
