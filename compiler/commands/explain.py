"""Shows what the compiler does with a model: each pass, each refusal, each kernel."""

from collections.abc import Collection, Iterator, Mapping

from compiler.codegen.kernel_code import kernel_listing
from compiler.codegen.plan import Plan
from compiler.errors import InputError, unknown_name
from compiler.ir.graph import Array, Graph, joined_origins
from compiler.ir.text import graph_lines, op_text
from compiler.kernels.knobs import Decision, Split, TuningTask
from compiler.passes.rewrite import PassLog
from compiler.pipeline import Job
from compiler.records import Records
from compiler.target import Target
from compiler.tuning.splits import resolved

_SHOWN_EXAMPLES = 3


def _pass_lines(name: str, log: PassLog, graph: Graph, show_graph: bool) -> Iterator[str]:
    yield f"{name}: fired {log.fired} times, {len(graph.nodes)} nodes left"
    for reason, nodes in log.refusals.items():
        examples = [repr(origins[0]) for origins in nodes if origins][:_SHOWN_EXAMPLES]
        examples += ["…"] * (len(nodes) > _SHOWN_EXAMPLES)
        yield f"  refused {len(nodes)} times: {reason} ({', '.join(examples)})"
    if show_graph:
        yield from (f"    {line}" for line in graph_lines(graph))


def task_text(task: TuningTask) -> str:
    return f"{task.family} {list(task.shape)} of {task.form}"


def _decision_line(decision: Decision, records: Records) -> str:
    task, source = decision.task, records.source(decision.task)
    origin = "the cost model"
    if source:
        origin = "its record" if source == task else f"the record of the nearest shape, {list(source.shape)}"
    knobs = (
        f"{name}={'×'.join(map(str, resolved(knob.extent, knob.value))) if isinstance(knob, Split) else knob.value}"
        for name, knob in decision.knobs.declared.items()
    )
    return f"    {task_text(task)}, from {origin}: {' '.join(knobs)}"


def _plan_lines(plan: Plan, records: Records) -> Iterator[str]:
    yield from (f"{name}: fired {count} times" for name, count in plan.pass_counts.items())
    constants, arena = plan.constant_bytes / 1e6, (plan.memory_bytes - plan.constant_bytes) / 1e6
    yield f"\n{len(plan.launches)} steps, {constants:.1f} MB of constants, {arena:.1f} MB of arena"
    for node, launch in plan.launches.items():
        covered = ", ".join(map(repr, node.origins))
        yield f"{plan.symbols[launch.kernel]}: {node.type} = {op_text(node.op)} for {covered}"
        if launch.decision:
            yield _decision_line(launch.decision, records)


def _kernel_text(plan: Plan, target: Target, name: str, assembly: bool) -> str:
    """`name` is a kernel's symbol, or an ONNX node that it covers."""
    chosen = {
        launch.kernel: plan.symbols[launch.kernel]
        for node, launch in plan.launches.items()
        if name == plan.symbols[launch.kernel] or name in node.origins
    }
    if not chosen:
        raise InputError(
            unknown_name(
                "kernel or node", name, dict.fromkeys([*plan.symbols.values(), *joined_origins(plan.launches)])
            )
        )
    return kernel_listing(chosen, target, assembly)


def explanation(
    job: Job, inputs: Mapping[str, Array], after: Collection[str], kernel: str | None, assembly: bool
) -> list[str]:
    """`after` names the passes whose resulting graph is shown."""
    stages = ["import", *(entry.name for entry in job.passes)]
    if unknown := sorted(set(after) - {*stages, "all"}):
        raise InputError(unknown_name("or disabled pass", unknown[0], ["all", *stages]))
    lines: list[str] = []

    def describe(name: str, log: PassLog, graph: Graph) -> None:
        lines.extend(_pass_lines(name, log, graph, show_graph=name in after or "all" in after))

    job, graph = job.attempt(inputs, Job.imported)
    describe("import", PassLog(), graph)
    plan = job.plan(job.optimised(graph, describe), job.records.settings)
    if kernel is None:
        return [*lines, *_plan_lines(plan, job.records)]
    return [_kernel_text(plan, job.target, kernel, assembly)]
