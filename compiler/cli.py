"""The `onnx86` command. Each command imports what it needs, so that `--help` is quick."""

import json
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import compiler

if TYPE_CHECKING:
    from compiler.ir.graph import Array

OUT_OF_TOLERANCE, BAD_INPUT = 1, 2
COMPILED_SUFFIX = ".onnx86"

Model = Annotated[Path, typer.Argument(help="An ONNX file.", show_default=False)]
AnyModel = Annotated[
    Path, typer.Argument(help=f"An ONNX file, or a compiled {COMPILED_SUFFIX} file.", show_default=False)
]
Inputs = Annotated[
    Path | None, typer.Option(help="An .npz of the inputs, or an .npy of the only one. Default: random.")
]
Shapes = Annotated[
    list[str] | None, typer.Option(metavar="NAME=1,3,224,224", help="The shape of an input with symbolic dims.")
]
Threads = Annotated[int | None, typer.Option(help="Default: every usable core.")]
Target = Annotated[str | None, typer.Option(help="host (the default), avx512, avx2 or generic.")]
OptLevel = Annotated[int | None, typer.Option(help="0 to 3. Default: 3.")]
Disable = Annotated[str | None, typer.Option(metavar="PASS,...", help="Passes to leave out.")]

app = typer.Typer(
    help="Compile ONNX models to x86 machine code.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command("compile")
def compile_(
    context: typer.Context,
    model: Model,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help=f"Default: MODEL with the suffix {COMPILED_SUFFIX}.")
    ] = None,
    inputs: Inputs = None,
    shape: Shapes = None,
    threads: Threads = None,
    target: Target = None,
    opt_level: OptLevel = None,
    disable: Disable = None,
) -> None:
    """Write a compiled model that loads without compiling."""
    output = output or model.with_suffix(COMPILED_SUFFIX)
    if output.resolve() == model.resolve():
        raise compiler.InputError(f"{output} is the model itself; pass another --output")
    compiled = _compile(context)
    if inputs:
        compiled.run(_inputs(context, compiled))
    compiled.save(output)
    typer.echo(output)


@app.command()
def run(
    context: typer.Context,
    model: AnyModel,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the outputs to this .npz.")] = None,
    inputs: Inputs = None,
    shape: Shapes = None,
    threads: Threads = None,
    target: Target = None,
    opt_level: OptLevel = None,
    disable: Disable = None,
) -> None:
    """Run a model once and show its outputs."""
    import numpy as np

    from compiler.commands.arrays import write_arrays

    compiled = _compile(context)
    results = dict(zip(compiled.output_names, compiled.run(_inputs(context, compiled)), strict=True))
    if output:
        write_arrays(output, results)
    for name, array in results.items():
        values = np.array2string(array.ravel(), threshold=6, max_line_width=200)
        typer.echo(f"{name!r} {array.dtype}{list(array.shape)} {values}")


@app.command()
def perf(
    context: typer.Context,
    model: AnyModel,
    seconds: Annotated[float, typer.Option(min=0, help="How long to measure.")] = 2.0,
    top: Annotated[int, typer.Option(min=0, help="How many of the slowest kernels to list.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print every kernel, as JSON.")] = False,
    inputs: Inputs = None,
    shape: Shapes = None,
    threads: Threads = None,
    target: Target = None,
    opt_level: OptLevel = None,
    disable: Disable = None,
) -> None:
    """Time a model and each of its kernels."""
    from rich.console import Console

    from compiler.commands.perf import kernel_table, measure

    start = time.perf_counter()
    compiled = _compile(context)
    arrays = _inputs(context, compiled)
    compiled.run(arrays)
    ready = time.perf_counter() - start
    with _status("Measuring"):
        median, kernels = measure(compiled, arrays, seconds)
    if as_json:
        typer.echo(json.dumps({"seconds": median, "first_result_seconds": ready, "kernels": kernels}, indent=2))
        return
    Console().print(kernel_table(kernels, top))
    rate = sum(kernel["flops"] for kernel in kernels) / median / 1e9
    typer.echo(
        f"{median * 1e3:.3f} ms a call, {rate:.0f} GFLOP/s, {len(kernels)} kernels. First result after {ready:.2f} s."
    )


@app.command()
def verify(
    context: typer.Context,
    model: Model,
    tolerance: Annotated[float, typer.Option(min=0, help="The largest relative error that passes.")] = 1e-4,
    inputs: Inputs = None,
    shape: Shapes = None,
    threads: Threads = None,
    target: Target = None,
    opt_level: OptLevel = None,
    disable: Disable = None,
) -> None:
    """Compare every output with ONNX Runtime's, and find the first node that differs."""
    from compiler.commands.verify import Verifier

    verifier = Verifier(model, _inputs(context, _compile(context)), _options(context))
    with _status("Comparing"):
        errors = verifier.errors()
    for name, error in errors.items():
        typer.echo(
            f"{name!r}: error {error:.1e}, {'ok' if error <= tolerance else f'over the limit of {tolerance:.1e}'}"
        )
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] > tolerance:
        with _status("Bisecting"):
            found = verifier.first_difference(worst, tolerance)
        if found:
            node, error = found
            typer.echo(
                f"The first node that differs is {node.name or node.output[0]!r} ({node.op_type}), by {error:.1e}."
            )
        raise typer.Exit(OUT_OF_TOLERANCE)


@app.command()
def explain(
    context: typer.Context,
    model: Model,
    after: Annotated[
        list[str] | None, typer.Option(metavar="PASS", help="Show the graph after this pass, `import` or `all`.")
    ] = None,
    kernel: Annotated[str | None, typer.Option(help="Show the LLVM IR of this kernel, or of this ONNX node's.")] = None,
    assembly: Annotated[bool, typer.Option("--assembly", help="With --kernel: assembly instead of LLVM IR.")] = False,
    inputs: Inputs = None,
    shape: Shapes = None,
    threads: Threads = None,
    target: Target = None,
    opt_level: OptLevel = None,
    disable: Disable = None,
) -> None:
    """Show what each pass did or refused to do, and the kernels that result."""
    from compiler.commands.arrays import gather_inputs
    from compiler.commands.explain import explanation
    from compiler.frontend.model_file import read_model
    from compiler.frontend.signature import declared_inputs
    from compiler.options import parse_options

    if assembly and kernel is None:
        raise compiler.InputError("--assembly needs --kernel")
    proto, options = read_model(model), parse_options(_options(context))
    arrays = gather_inputs(declared_inputs(proto.graph), inputs, options.shapes)
    for line in explanation(proto, arrays, options, after or [], kernel, assembly):
        typer.echo(line)


def _status(text: str) -> Any:
    from rich.console import Console

    return Console(stderr=True).status(text)


def _options(context: typer.Context) -> dict[str, Any]:
    from compiler.commands.arrays import parse_shapes

    options = {name: context.params[name] for name in ("threads", "target", "opt_level", "disable")}
    options["shapes"] = parse_shapes(context.params["shape"] or []) or None
    return {name: value for name, value in options.items() if value is not None}


def _compile(context: typer.Context) -> "compiler.CompiledModel":
    path, options = Path(context.params["model"]), _options(context)
    if path.suffix != COMPILED_SUFFIX:
        with _status("Compiling"):
            return compiler.compile(path, **options)
    if options:
        raise compiler.InputError(f"{path} is already compiled, so its {', '.join(options)} cannot be changed")
    return compiler.load(path)


def _inputs(context: typer.Context, compiled: "compiler.CompiledModel") -> dict[str, "Array"]:
    from compiler.commands.arrays import gather_inputs

    file = context.params["inputs"]
    return gather_inputs(compiled.inputs, file and Path(file), _options(context).get("shapes", {}))


def main() -> None:
    try:
        app()
    except (compiler.CompilerError, OSError, MemoryError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(BAD_INPUT)
