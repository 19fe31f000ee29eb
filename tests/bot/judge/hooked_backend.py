"""An interpreter of Neg and Tanh with every optional hook. An `armed` side has the row's `fault`."""

import time

import numpy as np


class Compiled:
    def __init__(self, graph, fault):
        self.nodes = [(node.name, node.op_type, node.input[0], node.output[0]) for node in graph.node]
        self.input, self.outputs = graph.input[0].name, [output.name for output in graph.output]
        self.fault = fault

    def run(self, inputs):
        values, self.seconds = {self.input: inputs[0]}, []
        for _, op, source, result in self.nodes:
            start = time.perf_counter()
            values[result] = -values[source] if op == "Neg" else self.tanh(values[source])
            self.seconds.append(time.perf_counter() - start)
        return [values[name] for name in self.outputs]

    def tanh(self, x):
        end = time.perf_counter() + (2e-4 if self.fault == "kernel" else 0)
        while time.perf_counter() < end:
            pass
        return np.tanh(x) * np.float32(1.1 if self.fault else 1)

    def profile(self, inputs):
        self.run(inputs)
        timed = zip(self.nodes, self.seconds, strict=True)
        return [{"name": name, "kind": op, "nodes": [name], "seconds": taken} for (name, op, *_), taken in timed]

    def pass_counts(self):
        return {"fold": 1, "rewrite": 2 if self.fault == "pass" else 1}


def prepare(model, device, threads, fault, armed=False, disable=()):
    return Compiled(model.graph, fault if armed and not (fault == "pass" and "rewrite" in disable) else None)


def passes():
    return ["fold", "rewrite"]
