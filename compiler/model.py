"""The object that users hold: it checks each call's inputs and hands them to the code compiled for their shapes."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compiler.errors import InputError
from compiler.frontend.model_file import Model, ModelSource, read_model
from compiler.frontend.registry import ValueNeededError
from compiler.frontend.signature import (
    Declared,
    check_inputs,
    check_names,
    check_shapes,
    declared_inputs,
    defaulted_inputs,
)
from compiler.ir.graph import Array, TensorType
from compiler.locks import COMPILING
from compiler.options import Options, parse_options
from compiler.pipeline import Job
from compiler.runtime.artifact import Artifact, Manifest
from compiler.runtime.executable import Executable, KernelProfile

_KEPT_SPECIALISATIONS = 8  # each holds its own packed weights; older ones come back from the disk cache


class CompiledModel:
    def __init__(self, inputs: list[Declared], output_names: list[str], source: tuple[Model, Options] | None) -> None:
        self.inputs = inputs
        self.input_names = [entry.name for entry in inputs]
        self._name_set = set(self.input_names)
        self.output_names = output_names
        self._source = source
        self._defaulted = defaulted_inputs(source[0].proto) if source else []
        self._executables: list[Executable] = []  # the most recently used is first
        self._fixed_names: set[str] = set()

    def run(self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike]) -> list[Array]:
        """Takes the inputs by name, or in graph order, and gives the outputs in graph order.

        An input that has a default can be given only by name.
        """
        names, arrays = self._in_order(inputs)
        return self._executable_for(names, arrays).run(arrays)

    def profile(
        self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike] | None = None, repeats: int = 5
    ) -> list[KernelProfile]:
        """Each kernel's median time. Without inputs it runs on zeros."""
        if inputs is None:
            manifest = self.manifest
            fixed = {name: bytes.fromhex(data) for name, data in manifest.fixed_inputs.items()}
            inputs = {
                port.name: np.ndarray(port.shape, port.dtype, fixed[port.name])
                if port.name in fixed
                else np.zeros(port.shape, port.dtype)
                for port in manifest.inputs
            }
        names, arrays = self._in_order(inputs)
        return self._executable_for(names, arrays).profile(arrays, repeats)

    def inputs_with(self, overridden: Collection[str]) -> list[Declared]:
        """`inputs`, and then those of these names that have a default."""
        names = set(overridden).intersection(self._defaulted)
        return declared_inputs(self._source[0].proto.graph, names) if self._source else self.inputs

    @property
    def manifest(self) -> Manifest:
        """Of the code for the shapes that were used last."""
        return self._current().artifact.manifest

    def pass_counts(self) -> dict[str, int]:
        return dict(self.manifest.pass_counts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the code for the shapes that were used last."""
        self._current().artifact.save(Path(path))

    def _current(self) -> Executable:
        if not self._executables:
            raise InputError("the model's shapes are not known yet: pass `shapes` (--shape), or run it once (--inputs)")
        return self._executables[0]

    def _in_order(self, inputs: Mapping[str, ArrayLike] | Sequence[ArrayLike]) -> tuple[list[str], list[Array]]:
        names = self.input_names
        if not isinstance(inputs, list) and isinstance(inputs, Mapping):  # the first test is only quicker
            if inputs.keys() != self._name_set:
                check_names(inputs, names + self._defaulted, partial=True)
                names = names + [name for name in self._defaulted if name in inputs]
                check_names(inputs, names)
            inputs = [inputs[name] for name in names]
        if len(inputs) != len(names):
            raise InputError(f"the model takes {len(names)} inputs ({', '.join(names)}), not {len(inputs)}")
        return names, list(map(np.asarray, inputs))

    def _executable_for(self, names: list[str], arrays: list[Array]) -> Executable:
        if executable := self._kept(names, arrays):
            return executable
        with COMPILING:
            # Another thread may have compiled it while this one waited.
            return self._kept(names, arrays) or self._compile_for(dict(zip(names, arrays, strict=True)))

    def _kept(self, names: list[str], arrays: list[Array]) -> Executable | None:
        executables = self._executables  # replaced whole, never changed, so other threads may walk it
        for executable in executables:
            if executable.input_names == names and executable.accepts(arrays):
                if executable is not executables[0]:
                    self._remember(executable)
                return executable
        return None

    def _compile_for(self, inputs: dict[str, Array]) -> Executable:
        if self._source is None:
            check_inputs(self.inputs, inputs)
            raise InputError(
                f"this model was compiled for other values of {', '.join(map(repr, sorted(self._fixed_names)))}"
            )
        known = {name: inputs[name] for name in sorted(self._fixed_names) if name in inputs}
        return replace(Job.for_inputs(*self._source, inputs), known=known).attempt(inputs, self._specialise)[1]

    def _remember(self, executable: Executable) -> None:
        others = [other for other in self._executables if other is not executable]
        self._executables = [executable, *others][:_KEPT_SPECIALISATIONS]

    def _specialise(self, job: Job) -> Executable:
        executable = Executable(job.artifact())
        self._fixed_names.update(job.known)
        self._remember(executable)
        if not job.known and not self._defaulted and all(entry.static_shape is not None for entry in self.inputs):
            self._source = None  # no other specialisation can be asked for, so the weights need not be held twice
        return executable


def compile(model: ModelSource, **given: Any) -> CompiledModel:
    """Compiles now if all shapes are known, and otherwise on the first call with each set of shapes.

    The options are `shapes`, `threads`, `target`, `precision`, `opt_level`, `disable` and `records`.
    """
    with COMPILING:
        return _compile(model, parse_options(given))


def _compile(model: ModelSource, options: Options) -> CompiledModel:
    source = read_model(model)
    graph = source.proto.graph
    compiled = CompiledModel(declared_inputs(graph), [output.name for output in graph.output], (source, options))
    check_names(options.shapes, compiled.input_names + compiled._defaulted, partial=True)
    inputs = compiled.inputs_with(options.shapes)
    check_shapes(inputs, options.shapes)
    types = {
        entry.name: TensorType(shape, entry.dtype)
        for entry in inputs
        if (shape := options.shapes.get(entry.name, entry.static_shape)) is not None
    }
    if len(types) == len(inputs):
        try:
            compiled._specialise(Job(source, options, types))
        except ValueNeededError as needed:  # the first call brings them
            compiled._fixed_names.update(needed.small_inputs())
    return compiled


def load(path: str | os.PathLike[str]) -> CompiledModel:
    """Opens what `CompiledModel.save` wrote. The file holds machine code: load only what you would run."""
    artifact = Artifact.load(Path(path))
    inputs = [Declared(port.name, np.dtype(port.dtype), port.shape) for port in artifact.manifest.inputs]
    compiled = CompiledModel(inputs, [port.name for port in artifact.manifest.outputs], None)
    compiled._fixed_names.update(artifact.manifest.fixed_inputs)
    compiled._remember(Executable(artifact))
    return compiled
