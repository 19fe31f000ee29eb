"""Checks the compiler against ONNX Runtime, and finds the first node at which they part."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from bench_suite.reference import open_session
from compiler.accuracy import relative_error
from compiler.errors import ModelError
from compiler.frontend.order import live_nodes
from compiler.ir.graph import Array
from compiler.pipeline import Job
from compiler.runtime.executable import Executable


class Verifier:
    def __init__(self, path: Path, job: Job, inputs: Mapping[str, Array]) -> None:
        self._path, self._job, self._inputs = path, job, inputs

    def errors(self, names: Sequence[str] = ()) -> dict[str, float]:
        """Of these tensors, or else of the model's outputs."""
        proto = self._job.model.proto
        if names:
            _set_outputs(proto, names)
        names = [output.name for output in proto.graph.output]
        # A copy, because a job remembers its key.
        job, artifact = replace(self._job).attempt(self._inputs, Job.artifact)
        actual = Executable(artifact).run([self._inputs[name] for name in job.types])
        pairs = zip(names, actual, self._reference(names), strict=True)
        return {name: relative_error(got, wanted) for name, got, wanted in pairs}

    def first_difference(self, output: str, tolerance: float) -> tuple[onnx.NodeProto, float] | None:
        """Bisects the nodes behind a wrong output. One tensor is exposed at a time, so all before it stays fused."""
        cleared: set[str] = set()
        suspects, error = self._nodes_behind(output), self.errors([output])[output]
        if error <= tolerance or not suspects:
            return None
        while len(suspects) > 1:
            tensor = next(filter(None, suspects[(len(suspects) - 1) // 2].output))
            found = self.errors([tensor])[tensor]
            if found <= tolerance:
                cleared.update(name for node in self._nodes_behind(tensor) for name in node.output if name)
            else:
                suspects, error = self._nodes_behind(tensor), found
            suspects = [node for node in suspects if cleared.isdisjoint(node.output)]
        return suspects[0], error

    def _nodes_behind(self, tensor: str) -> list[onnx.NodeProto]:
        return live_nodes(self._job.model.proto.graph.node, [tensor])

    def _reference(self, names: Sequence[str]) -> list[Array]:
        model = onnx.load(self._path, format="protobuf", load_external_data=False)
        _set_outputs(model, names)
        try:
            return list(open_session(model, data_folder=self._path.parent).run(names, dict(self._inputs)))
        except Exception as error:  # its exceptions share no base class
            raise ModelError(f"ONNX Runtime cannot run the model: {error}") from error


def _set_outputs(model: onnx.ModelProto, names: Sequence[str]) -> None:
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
