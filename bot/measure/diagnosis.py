"""Launches that look for the cause of a change. They are separate, so that they can't disturb the verdict.

A profile asks the backend's optional hooks. A trace needs none: it makes inner values outputs, to find the ONNX node at
which a wrong head first strays.
"""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench_suite.cases import Case, read_arrays
from bench_suite.errors import SuiteError
from bench_suite.values import MAX_NAME
from bot.core.plan import Role
from bot.core.samples import MAX_KERNELS, Kernel, Profile, WrongNode
from bot.judge.estimates import middle_mean
from bot.measure.client import Subject
from bot.measure.launch import Pair, Track, run_launch, started

_LAUNCHES = 4  # a kernel has its luck in each process, as a model has
_SECONDS = 0.8  # of one launch
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 40

_Identity = tuple[str, str, tuple[str, ...], int]  # name, kind, nodes, and how many like it came before


def profile_sides(track: Track, subjects: Mapping[Role, Subject], *, timed: bool) -> dict[Role, Profile]:
    profiles = {role: Profile() for role in subjects}
    launches: dict[Role, list[dict[_Identity, float]]] = defaultdict(list)
    for _ in range(_LAUNCHES if timed else 1):
        with started(track, subjects) as pair:
            for role in list(pair.workers):
                with pair.dropping_on_failure(role) as worker:
                    worker.run(1, warming_up=True)
                    profiles[role] = worker.ask_hooks("describe")
            rounds = _take_turns(pair, _SECONDS if timed else 0)
        for role, failure in pair.failures.items():
            profiles[role] = profiles[role].model_copy(update={"failure": failure})
        for role, kernels in rounds.items():
            launches[role].append(_typical_times(kernels))
        if pair.failures or len(rounds) < len(subjects):
            break
    return profiles | {
        role: profiles[role].model_copy(update={"kernels": _kernels(times)}) for role, times in launches.items()
    }


def _take_turns(pair: Pair, seconds: float) -> dict[Role, list[list[Kernel]]]:
    rounds: dict[Role, list[list[Kernel]]] = defaultdict(list)
    end = time.monotonic() + seconds
    for done in range(_MOST_ROUNDS):
        if done >= _FEWEST_ROUNDS and time.monotonic() > end:
            break
        for role in random.sample(list(pair.workers), len(pair.workers)):
            with pair.dropping_on_failure(role) as worker:
                if (kernels := worker.ask_hooks("profile").kernels) is not None:
                    rounds[role].append(kernels)
    return rounds


def _typical_times(rounds: Sequence[Sequence[Kernel]]) -> dict[_Identity, float]:
    times: dict[_Identity, list[float]] = defaultdict(list)
    for kernels in rounds:
        seen = Counter[tuple[str, str, tuple[str, ...]]]()
        for kernel in kernels:
            key = kernel.name, kernel.kind, tuple(kernel.nodes)
            times[*key, seen[key]].append(kernel.seconds[0])
            seen[key] += 1
    return {key: middle_mean(np.array(values)) * len(values) / len(rounds) for key, values in times.items()}


def _kernels(launches: Sequence[Mapping[_Identity, float]]) -> list[Kernel]:
    """A backend that tunes itself may run other kernels in each launch."""
    return [
        Kernel(name=key[0], kind=key[1], nodes=list(key[2]), seconds=[times.get(key, 0) for times in launches])
        for key in list(dict.fromkeys(key for times in launches for key in times))[:MAX_KERNELS]
    ]


if TYPE_CHECKING:
    import onnx

_PROBES = 24  # values exposed at once. More would undo more fusions, and perhaps the fault with them
_MOST_ROUNDS = 5
_STRAY = 10  # times the base's error
_FLOOR = 0.03  # of the tolerance; an error may start small and grow


def trace_wrong_node(
    track: Track, fresh_subjects: Callable[[], Mapping[Role, Subject]], folder: Path
) -> WrongNode | None:
    """Each round probes values spread over the suspects, which are those that the earliest wrong value depends on."""
    import onnx

    if track.case.spreads[0]:
        return None  # inner values may be random too
    model = onnx.load(track.case.model, load_external_data=False)
    if any(tensor.external_data for tensor in model.graph.initializer):
        return None  # past 2 GB
    producers = _computed_values(model.graph)
    suspects, count = list(producers), _PROBES
    found: tuple[str, float] | None = None
    for _ in range(_MOST_ROUNDS):
        if not suspects or not count:
            break
        picks = {suspects[pick] for pick in np.linspace(0, len(suspects), count + 1, endpoint=False, dtype=int)[1:]}
        known_wrong = [found[0]] if found else track.case.output_names
        probes = [value for value in producers if value in picks or value in known_wrong]
        if (errors := _stray_errors(track, fresh_subjects(), model, probes, folder)) is None:
            break
        if not errors:
            count //= 4  # the fault went with a fusion
            continue
        found = next(iter(errors.items()))
        right = [value for value in probes if value not in errors]
        left = _ancestors([found[0]], producers) - _ancestors(right, producers) - {found[0]}
        suspects = [value for value in suspects if value in left]
    if not found:
        return None
    node = producers[found[0]]
    return WrongNode(
        name=(node.name or found[0])[-MAX_NAME:],
        op=node.op_type[:MAX_NAME],
        error=found[1],
        inputs_are_right=not suspects,
    )


def _computed_values(graph: "onnx.GraphProto") -> dict[str, "onnx.NodeProto"]:
    """In graph order, those that depend on the inputs' data, each with the node that makes it."""
    varying = {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}
    used = {name for node in graph.node for name in node.input} | {value.name for value in graph.output}
    producers: dict[str, onnx.NodeProto] = {}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(node.input):
            varying.update(filter(None, node.output))
            producers |= {name: node for name in node.output if name and name in used}
    return producers


def _ancestors(values: Iterable[str], producers: Mapping[str, "onnx.NodeProto"]) -> set[str]:
    """With the values themselves."""
    found, waiting = set(), list(values)
    while waiting:
        if (value := waiting.pop()) in producers and value not in found:
            found.add(value)
            waiting += producers[value].input
    return found


def _stray_errors(
    track: Track, subjects: Mapping[Role, Subject], model: "onnx.ModelProto", probes: Sequence[str], folder: Path
) -> dict[str, float] | None:
    """The head's error for each probe that it gets much more wrong than the base. None if a side can't expose them."""
    if not (case := _probed_case(track.case, model, probes, folder)):
        return None
    runs, failures = run_launch(replace(track, case=case), subjects, cold=False)
    if failures:
        return None
    base, head = (run.check.by_output or {run.check.output: run.check.error} for run in (runs["base"], runs["head"]))
    floor = _FLOOR * track.row.tolerance
    errors = {value: (base.get(value[:MAX_NAME], 0), head.get(value[:MAX_NAME], 0)) for value in probes}
    return {value: new for value, (old, new) in errors.items() if new > max(floor, _STRAY * old)}


def _probed_case(case: Case, model: "onnx.ModelProto", probes: Sequence[str], folder: Path) -> Case | None:
    import onnx

    from bench_suite.reference import reference_outputs

    path, outputs = folder / "model.onnx", model.graph.output
    del outputs[len(case.output_names) :]
    outputs.extend(onnx.ValueInfoProto(name=value) for value in probes if value not in case.output_names)
    onnx.save(model, path)
    try:
        references = reference_outputs(path, [read_arrays(inputs) for inputs in case.inputs])
    except (SuiteError, AttributeError, TypeError):  # the last two for a sequence, and for strings
        return None
    for output, array in zip(outputs, references[0], strict=True):
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(element, array.shape))
    onnx.save(model, path)
    files = [folder / f"references-{index}.npz" for index in range(len(references))]
    for file, arrays in zip(files, references, strict=True):
        np.savez(file, *arrays)
    return replace(case, model=path, references=files, output_names=[output.name for output in outputs])
