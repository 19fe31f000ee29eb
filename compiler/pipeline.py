"""The stages in order: frontend, passes, planning, code generation.

Each stage is imported where it runs, so that a model from the cache loads none of them.
"""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from compiler.errors import UnsupportedError
from compiler.frontend.model_file import Model
from compiler.frontend.registry import ValueNeededError
from compiler.frontend.signature import check_inputs, declared_inputs, defaulted_inputs
from compiler.ir.graph import Array, Graph, TensorType
from compiler.kernels.knobs import Settings, Tuning, TuningTask
from compiler.options import Options
from compiler.progress import PROGRESS
from compiler.records import MachineKey, Records, read_records
from compiler.runtime.artifact import Artifact
from compiler.runtime.cache import cached
from compiler.target import Target, find_target

if TYPE_CHECKING:
    from compiler.codegen.artifact_builder import ArtifactBuilder
    from compiler.codegen.plan import Plan
    from compiler.passes import Pass
    from compiler.passes.rewrite import PassLog

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Job:
    """A model for one set of input types, with the `known` inputs' values compiled in."""

    model: Model
    options: Options
    types: Mapping[str, TensorType]
    known: Mapping[str, Array] = field(default_factory=dict)

    @staticmethod
    def for_inputs(model: Model, options: Options, inputs: Mapping[str, Array]) -> "Job":
        declared = declared_inputs(model.proto.graph, inputs.keys() & defaulted_inputs(model.proto))
        check_inputs(declared, inputs)
        return Job(model, options, {one.name: TensorType(inputs[one.name].shape, one.dtype) for one in declared})

    def attempt(self, inputs: Mapping[str, Array], action: Callable[["Job"], _Result]) -> tuple["Job", _Result]:
        """Repeats `action` with more of `inputs` compiled in, until it has all those that decide a shape."""
        try:
            return self, action(self)
        except ValueNeededError as needed:
            names = sorted({*self.known, *needed.small_inputs()})
        return replace(self, known={name: inputs[name] for name in names}).attempt(inputs, action)

    @cached_property
    def target(self) -> Target:
        return find_target(self.options.target, self.options.precision)

    @cached_property
    def records(self) -> Records:
        machine = MachineKey.running(self.target, self.options.threads, self.options.precision)
        return read_records(self.options.records, machine)

    @cached_property
    def key(self) -> str:
        """All that decides the code, apart from the tuning records."""
        options = self.options
        settings = options.threads, options.precision, options.opt_level, sorted(options.disable)
        return repr((self.model.digest(), self.types, self._fixed_inputs, self.target, settings))

    @property
    def _fixed_inputs(self) -> dict[str, str]:
        return {name: array.tobytes().hex() for name, array in self.known.items()}

    def imported(self) -> Graph:
        from compiler.frontend.importer import import_model

        PROGRESS.debug("reading the graph")
        return import_model(self.model.proto, self.types, self.known, self.model.weights)

    @property
    def passes(self) -> list["Pass"]:
        """Those that the options leave on, and then the one that kernels cannot do without."""
        from compiler.memory.insert_copies import insert_copies
        from compiler.passes import PASSES, Pass

        enabled = [entry for entry in PASSES if entry.name in self.options.enabled_passes]
        return [*enabled, Pass("insert_copies", 0, partial(insert_copies, target=self.target))]

    def optimised(self, graph: Graph, after_pass: Callable[[str, "PassLog", Graph], object] = lambda *_: None) -> Graph:
        from compiler.passes import run_passes

        for name, log, result in run_passes(graph, self.passes):
            self.model.release_pages()
            after_pass(name, log, result)
            graph = result
        return graph

    def plan(self, graph: Graph, tuning: Tuning) -> "Plan":
        from compiler.codegen.plan import make_plan
        from compiler.frontend.order import op_types

        def settings(task: TuningTask) -> Settings:
            self.model.release_pages()  # the previous task's weights are packed by now
            return tuning(task)

        PROGRESS.debug("choosing kernels")
        is_recurrent = not op_types(self.model.proto).isdisjoint(("RNN", "GRU", "LSTM"))
        return make_plan(graph, self.target, self.options.threads, self.options.enabled_passes, settings, is_recurrent)

    def artifact(self, records: Records | None = None) -> Artifact:
        """From the cache, if it is there. `records` stand in for the stored ones."""
        records = records or self.records
        try:
            return cached(self.key + records.key, lambda: self._build(records.settings))
        except MemoryError as error:
            raise UnsupportedError(f"compiling ran out of memory: {error}") from None

    def _build(self, tuning: Tuning) -> Artifact:
        with _collector_paused():
            artifact = self._artifact_builder(tuning).finish(self.model.release_pages)
        PROGRESS.debug("compiled")
        return artifact

    def _artifact_builder(self, tuning: Tuning) -> "ArtifactBuilder":
        from compiler.codegen.artifact_builder import ArtifactBuilder, Labels

        counts: dict[str, int] = {}
        graph = self.optimised(self.imported(), lambda name, log, _: counts.update({name: log.fired}))
        outputs = [output.name for output in self.model.proto.graph.output]
        labels = Labels(list(self.types), outputs, self._fixed_inputs, counts)
        return ArtifactBuilder(self.plan(graph, tuning), self.target, self.options.threads, labels)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects that live to its end, and the garbage collector would keep walking them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
