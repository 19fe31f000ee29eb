"""The `onnx86` command. Each command imports what it needs, so that `--help` is quick."""

import json
import math
import sys
import time
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

import compiler
from compiler.commands.arguments import COMPILED_SUFFIX, ModelArguments, takes_model_arguments
from compiler.commands.status import status

OUT_OF_TOLERANCE, BAD_INPUT = 1, 2
_TUNING_SECONDS = 300

app = typer.Typer(
    help="Compile ONNX models to x86 machine code.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command("compile")
@takes_model_arguments
def compile_(
    arguments: ModelArguments,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=f"Default: MODEL with the suffix {COMPILED_SUFFIX}.")
    ] = None,
) -> None:
    """Write a compiled model that loads without compiling."""
    output = output or arguments.model.with_suffix(COMPILED_SUFFIX)
    arguments.check_output(output)
    with status("Compiling"):
        compiled = arguments.compiled()
        if arguments.inputs:
            compiled.run(arguments.arrays(compiled.inputs_with))
        compiled.save(output)
    typer.echo(output)


@app.command()
@takes_model_arguments
def run(
    arguments: ModelArguments,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the outputs to this .npz.")] = None,
) -> None:
    """Run a model once and show its outputs."""
    import numpy as np

    from compiler.commands.arrays import write_arrays

    if output:
        arguments.check_output(output)
    with status("Running"):
        compiled = arguments.compiled()
        results = dict(zip(compiled.output_names, compiled.run(arguments.arrays(compiled.inputs_with)), strict=True))
        if output:
            write_arrays(output, results)
    for name, array in results.items():
        values = np.array2string(array.ravel(), threshold=6, max_line_width=200)
        typer.echo(f"{name!r} {array.dtype}{list(array.shape)} {values}")


@app.command()
@takes_model_arguments
def perf(
    arguments: ModelArguments,
    seconds: Annotated[float, typer.Option(min=0, help="How long to measure.")] = 2.0,
    top: Annotated[int, typer.Option(min=0, help="How many of the slowest kernels to list.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print every kernel, as JSON.")] = False,
) -> None:
    """Time each kernel against this machine's limits."""
    from rich.console import Console

    from compiler.commands.perf import kernel_table, measure, summary

    start = time.perf_counter()
    with status("Measuring"):
        compiled = arguments.compiled()
        arrays = arguments.arrays(compiled.inputs_with)
        compiled.run(arrays)
        ready = time.perf_counter() - start
        report = measure(compiled, arrays, seconds)
    if as_json:
        typer.echo(json.dumps({"first_result_seconds": ready, **asdict(report)}, indent=2))
        return
    Console().print(kernel_table(report.kernels, top))
    typer.echo("\n".join(summary(report)) + f" First result after {ready:.2f} s.")


@app.command()
@takes_model_arguments
def verify(
    arguments: ModelArguments,
    tolerance: Annotated[float, typer.Option(min=0, help="The largest relative error that passes.")] = 1e-4,
) -> None:
    """Compare every output with ONNX Runtime's, and find the first node that differs."""
    from compiler.commands.verify import Verifier

    with status("Comparing"):
        verifier = Verifier(arguments.model, *arguments.job())
        errors = verifier.errors()
    for name, error in errors.items():
        typer.echo(
            f"{name!r}: error {error:.1e}, {'ok' if error <= tolerance else f'over the limit of {tolerance:.1e}'}"
        )
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] > tolerance:
        with status("Bisecting"):
            found = verifier.first_difference(worst, tolerance)
        if found:
            node, error = found
            typer.echo(
                f"The first node that differs is {node.name or node.output[0]!r} ({node.op_type}), by {error:.1e}."
            )
        raise typer.Exit(OUT_OF_TOLERANCE)


@app.command()
@takes_model_arguments
def tune(
    arguments: ModelArguments,
    seconds: Annotated[
        float | None, typer.Option(min=1, help=f"How long to search. Default without --trials: {_TUNING_SECONDS}.")
    ] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="How many candidates to try.")] = None,
    policy: Annotated[
        Literal["factors", "power2", "verbose", "candidate"], typer.Option(help="Which splits of an axis to try.")
    ] = "factors",
    candidate: Annotated[
        list[str] | None, typer.Option(metavar="KNOB=4,6", help="A split's inner factors, for --policy candidate.")
    ] = None,
    max_factor: Annotated[int | None, typer.Option(min=1, help="The largest inner factor to try.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")] = False,
) -> None:
    """Search for faster schedules, for later compiles to use."""
    from rich.console import Console

    from compiler.commands.tune import parse_space, progress_display, summary, task_table
    from compiler.records import records_path
    from compiler.tuning import tuner

    space = parse_space(policy, max_factor, candidate or [])
    budget = tuner.Budget(seconds or (math.inf if trials else _TUNING_SECONDS), trials or math.inf)
    with progress_display() as show:
        outcome = tuner.tune(*arguments.job(), space, budget, show)
    if as_json:
        failed = sum(bool(trial.failure) for trial in outcome.trials)
        typer.echo(json.dumps({"trials": len(outcome.trials), "failed": failed, **asdict(outcome.verdict)}, indent=2))
        return
    Console().print(task_table(outcome.verdict.tasks))
    typer.echo("\n".join(summary(outcome, records_path(arguments.records))))


@app.command()
@takes_model_arguments
def explain(
    arguments: ModelArguments,
    after: Annotated[
        list[str] | None, typer.Option(metavar="PASS", help="Show the graph after this pass, `import` or `all`.")
    ] = None,
    kernel: Annotated[str | None, typer.Option(help="Show the LLVM IR of this kernel, or of this ONNX node's.")] = None,
    assembly: Annotated[bool, typer.Option("--assembly", help="With --kernel: assembly instead of LLVM IR.")] = False,
) -> None:
    """Show what each pass did or refused to do, and the kernels that result."""
    from compiler.commands.explain import explanation

    if assembly and kernel is None:
        raise compiler.InputError("--assembly needs --kernel")
    with status("Compiling"):
        lines = explanation(*arguments.job(), after or [], kernel, assembly)
    typer.echo("\n".join(lines))


@app.command()
def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Remove all of it but the tuning records.")] = False,
) -> None:
    """Show or clear the cache of compiled models."""
    from rich.filesize import decimal

    from compiler.files import cache_folder
    from compiler.runtime.cache import SIZE_LIMIT, entries, shrink

    if clear:
        shrink(0)
    found = entries()
    models, size = sum(name.endswith(COMPILED_SUFFIX) for name in found), sum(one.st_size for one in found.values())
    typer.echo(f"{cache_folder()}: {models} compiled models, {decimal(size)} of {decimal(SIZE_LIMIT)}")


def main() -> None:
    try:
        app()
    except (compiler.CompilerError, OSError, MemoryError) as error:
        typer.echo(f"error: {str(error) or 'out of memory'}", err=True)
        sys.exit(BAD_INPUT)
