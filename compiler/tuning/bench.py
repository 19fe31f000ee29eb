"""Checks and times single kernels inside the running model, so that they meet the caches as they will in use."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from compiler.accuracy import relative_error
from compiler.codegen.kernel_code import compile_kernels
from compiler.ir.graph import BFLOAT16, FLOAT16, Array
from compiler.kernels.buffers import in_a_row
from compiler.kernels.kernel import Launch
from compiler.kernels.knobs import TuningTask, untuned
from compiler.pipeline import Job
from compiler.records import Records
from compiler.runtime.executable import load_calls
from compiler.runtime.memory import allocate
from compiler.runtime.native import Library
from compiler.runtime.thread_pool import NativeCall, ThreadPool
from compiler.tuning.race import race, undisturbed
from compiler.tuning.trials import Candidate

_TOLERANCE = 2e-5  # between two kernels that may each be 1e-5 from the truth
_HALF_STEPS = {FLOAT16: 2.0**-10, BFLOAT16: 2.0**-7}
_PAIRS = 6
_SECONDS_A_CANDIDATE = 0.04  # of timing: about half of what compiling it takes


@dataclass(frozen=True)
class Variant:
    """A step of the model with a kernel and weights of its own."""

    position: int
    call: NativeCall
    scratch_bytes: int
    memory: Array


class Bench:
    """The model as the cost model schedules it. Each task is tried on its slowest step."""

    def __init__(self, job: Job, inputs: Sequence[Array]) -> None:
        self._job, self._inputs = job, inputs
        # Under bf16, only some of a task's kernels round their operands.
        self._tolerance = _HALF_STEPS[BFLOAT16] if job.target.rounds_to_bfloat16 else _TOLERANCE
        self._artifact = job.artifact(Records(job.records.machine, {}))
        self._calls, _ = load_calls(self._artifact)
        self._plan = job.plan(job.optimised(job.imported()), untuned)
        self._nodes, self._launches = list(self._plan.launches), list(self._plan.launches.values())
        self.steps: dict[TuningTask, list[int]] = defaultdict(list)
        for position, launch in enumerate(self._launches):
            if launch.decision and launch.decision.knobs.declared:
                self.steps[launch.decision.task].append(position)
        timer = self._timer([])
        seconds = undisturbed(np.array([timer() for _ in range(_PAIRS)]))
        self.model_seconds = float(seconds.sum())
        self.seconds = {task: float(seconds[steps].sum()) for task, steps in self.steps.items()}
        self.tried_on = {task: steps[seconds[steps].argmax()] for task, steps in self.steps.items()}
        self._defaults: dict[TuningTask, Variant] = {}

    def select(self, candidate: Candidate) -> Launch:
        node = self._nodes[self.tried_on[candidate.task]]
        launch = self._plan.lower_again(node, lambda task: candidate.settings if task == candidate.task else {})
        self._job.model.release_pages()
        assert launch
        return launch

    def load(self, candidate: Candidate) -> Variant:
        """Compiles one kernel. Its weights go into new memory, and its other operands stay where they are."""
        launch, position = self.select(candidate), self.tried_on[candidate.task]
        library, symbol = self._calls[position].library, self._calls[position].symbol
        scratch_bytes = self._artifact.manifest.scratch_bytes
        if launch.kernel != self._launches[position].kernel:
            code, scratch_bytes = compile_kernels({launch.kernel: symbol}, self._job.target)
            library = Library(code, [symbol])
        offsets, nbytes = in_a_row(view.buffer for view in launch.views if view.buffer not in self._plan.offsets)
        memory = allocate(nbytes)
        for buffer, offset in offsets.items():
            if (contents := buffer.contents) is not None:
                np.ndarray(contents.shape, contents.dtype, memory, offset)[...] = contents
        operands = [
            memory.ctypes.data + offsets[view.buffer] + view.byte_offset
            if view.buffer in offsets
            else self._artifact.memory.ctypes.data + self._plan.address(view)
            for view in launch.views
        ]
        return Variant(
            position, NativeCall(library, symbol, np.array(operands), launch.kernel.tasks), scratch_bytes, memory
        )

    def checker(self) -> Callable[[Variant], str | None]:
        """Starts a run. The function takes variants in the order of their steps, and says what is wrong with each."""
        arena = self._artifact.memory[self._plan.constant_bytes :]
        arena[:] = 0  # or a kernel that wrote nothing could pass on the last run's results
        self._put_inputs()
        done = 0

        def fault_of(variant: Variant) -> str | None:
            nonlocal done
            self._pool(self._calls[done : variant.position], []).run()
            done, result, before = variant.position + 1, self._result(variant.position), arena.copy()
            self._pool([variant.call], [variant]).run()
            actual, after = result.copy(), arena.copy()
            arena[:] = before
            self._pool([self._calls[variant.position]], []).run()
            expected = result.copy()
            result[...] = actual
            stayed_inside = np.array_equal(arena, after)
            result[...] = expected
            return _difference(actual, expected, self._tolerance) if stayed_inside else "it writes outside its result"

        return fault_of

    def speedups(self, variants: dict[Candidate, Variant]) -> list[float]:
        """Over the cost model's kernels, which get new memory too. Every run of the model times all the variants."""
        for candidate in variants:
            if candidate.task not in self._defaults:
                self._defaults[candidate.task] = self.load(Candidate(candidate.task))
        defaults = [self._defaults[candidate.task] for candidate in variants]
        seconds = _SECONDS_A_CANDIDATE * len(variants)
        before, after = race(self._timer(defaults), self._timer(list(variants.values())), seconds, _PAIRS)
        ratios = undisturbed(before) / undisturbed(after)
        return [float(ratios[variant.position]) for variant in variants.values()]

    def _timer(self, variants: Sequence[Variant]) -> Callable[[], Array]:
        swapped = {variant.position: variant.call for variant in variants}
        pool = self._pool([swapped.get(at, call) for at, call in enumerate(self._calls)], variants)

        def step_seconds() -> Array:
            self._put_inputs()
            pool.run(is_profiling=True)
            return np.maximum(pool.step_seconds(), 1e-9)

        return step_seconds

    def _pool(self, calls: Sequence[NativeCall], variants: Sequence[Variant]) -> ThreadPool:
        manifest = self._artifact.manifest
        scratch_bytes = max([manifest.scratch_bytes, *(variant.scratch_bytes for variant in variants)])
        return ThreadPool(calls, manifest.threads, scratch_bytes)

    def _put_inputs(self) -> None:
        for port, array in zip(self._artifact.manifest.inputs, self._inputs, strict=True):
            port.view(self._artifact.memory)[...] = array

    def _result(self, position: int) -> Array:
        view = self._launches[position].views[-1]
        layout = view.layout
        strides = [stride * layout.dtype.itemsize for stride in layout.strides]
        return np.ndarray(layout.shape, layout.dtype, self._artifact.memory, self._plan.address(view), strides)


def _difference(actual: Array, expected: Array, tolerance: float) -> str | None:
    """Rounding to a half or to a byte may differ by one step."""
    if expected.dtype.kind in "iub":
        error = float(np.abs(actual.astype(np.int64) - expected).max(initial=0))
        tolerance = 1.0 if expected.dtype.itemsize == 1 else 0.0
    else:
        error = relative_error(actual, expected)
        tolerance = max(tolerance, _HALF_STEPS.get(expected.dtype, 0))
    return f"its numbers differ by {error:.1e}" if error > tolerance else None
