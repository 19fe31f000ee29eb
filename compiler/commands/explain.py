"""Shows what the compiler does with a model: each pass, each refusal, each kernel."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import chain

import onnx

from compiler.codegen.machine_code import kernel_module, optimise, target_machine
from compiler.codegen.plan import Plan, make_plan
from compiler.errors import InputError
from compiler.frontend.importer import import_model
from compiler.frontend.registry import ValueNeededError
from compiler.frontend.signature import check_names, check_shapes, declared_inputs
from compiler.ir.graph import Array, Graph, TensorType
from compiler.ir.text import graph_lines, op_text
from compiler.options import Options
from compiler.passes import PASSES, run_passes
from compiler.passes.log import PassLog
from compiler.target import Target, find_target

_SHOWN_EXAMPLES = 3


def _pass_lines(name: str, log: PassLog, graph: Graph, show_graph: bool) -> Iterator[str]:
    yield f"{name}: fired {log.fired} times, {len(graph.nodes)} nodes left"
    for reason, count in Counter(reason for _, reason in log.refusals).items():
        places = [repr(origins[0]) for origins, other in log.refusals if other == reason and origins]
        examples = ", ".join(places[:_SHOWN_EXAMPLES] + ["…"] * (count > _SHOWN_EXAMPLES))
        yield f"  refused {count} times: {reason} ({examples})"
    if show_graph:
        yield from (f"    {line}" for line in graph_lines(graph))


def _plan_lines(plan: Plan) -> Iterator[str]:
    yield from (f"{name}: fired {count} times" for name, count in plan.pass_counts.items())
    constants, arena = plan.constant_bytes / 1e6, (plan.memory_bytes - plan.constant_bytes) / 1e6
    yield f"\n{len(plan.launches)} steps, {constants:.1f} MB of constants, {arena:.1f} MB of arena"
    for node, launch in plan.launches.items():
        covered = ", ".join(map(repr, node.origins))
        yield f"{plan.symbols[launch.kernel]}: {node.type} = {op_text(node.op)} for {covered}"
        if schedule := getattr(launch.kernel, "schedule", None):
            yield f"    {schedule}"


def _kernel_text(plan: Plan, target: Target, name: str, assembly: bool) -> str:
    """`name` is a kernel's symbol, or an ONNX node that it covers."""
    chosen = {
        launch.kernel: plan.symbols[launch.kernel]
        for node, launch in plan.launches.items()
        if name == plan.symbols[launch.kernel] or name in node.origins
    }
    if not chosen:
        raise InputError(f"no kernel is called {name!r} or covers such a node; `explain` without --kernel lists them")
    machine = target_machine(target)
    module = optimise(kernel_module(chosen, target)[0], machine)
    return str(machine.emit_assembly(module) if assembly else module)


def explanation(
    model: onnx.ModelProto,
    inputs: Mapping[str, Array],
    options: Options,
    after: Collection[str],
    kernel: str | None,
    assembly: bool,
) -> Iterator[str]:
    """`after` names the passes whose resulting graph is shown."""
    stages = ["import", *(entry.name for entry in PASSES if entry.name in options.enabled_passes)]
    if unknown := sorted(set(after) - {*stages, "all"}):
        raise InputError(f"no pass {unknown[0]!r} runs; choose from all, {', '.join(stages)}")
    graph, target = _import(model, inputs), find_target(options.target)
    for name, log, result in chain([("import", PassLog(), graph)], run_passes(graph, options.enabled_passes)):
        graph = result
        if kernel is None:
            yield from _pass_lines(name, log, graph, show_graph=name in after or "all" in after)
    plan = make_plan(graph, target, options.threads, options.enabled_passes)
    yield from _plan_lines(plan) if kernel is None else [_kernel_text(plan, target, kernel, assembly)]


def _import(model: onnx.ModelProto, inputs: Mapping[str, Array]) -> Graph:
    declared = declared_inputs(model.graph)
    check_names(inputs, [entry.name for entry in declared])
    check_shapes(declared, {name: array.shape for name, array in inputs.items()})
    types = {entry.name: TensorType(inputs[entry.name].shape, entry.dtype) for entry in declared}
    known: dict[str, Array] = {}
    while True:
        try:
            return import_model(model, types, known)
        except ValueNeededError as needed:
            known |= {name: inputs[name] for name in needed.small_inputs()}
