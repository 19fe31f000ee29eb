"""The options that all commands on a model share. Heavy modules are imported late, so that `--help` is quick."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import compiler

if TYPE_CHECKING:
    from compiler.frontend.signature import Declared
    from compiler.ir.graph import Array
    from compiler.pipeline import Job

COMPILED_SUFFIX = ".onnx86"


@dataclass(frozen=True)
class ModelArguments:
    model: Annotated[
        Path,
        typer.Argument(help=f"An ONNX file. `run` and `perf` also take a compiled {COMPILED_SUFFIX} file."),
    ]
    inputs: Annotated[
        Path | None, typer.Option(help="An .npz of the inputs, or an .npy of the only one. Default: random.")
    ] = None
    shape: Annotated[
        list[str] | None, typer.Option(metavar="NAME=1,3,224,224", help="The shape of an input with symbolic dims.")
    ] = None
    # From here on, they are options of `compiler.compile`.
    threads: Annotated[int | None, typer.Option(help="Default: every usable core.")] = None
    target: Annotated[str | None, typer.Option(help="host (the default), avx512, avx2 or generic.")] = None
    precision: Annotated[str | None, typer.Option(help="fp32 (the default), or bf16 where the CPU has it.")] = None
    opt_level: Annotated[int | None, typer.Option(help="0 to 3. Default: 3.")] = None
    disable: Annotated[str | None, typer.Option(metavar="PASS,...", help="Passes to leave out.")] = None
    records: Annotated[Path | None, typer.Option(help="A file of tuning records. Default: the cache's.")] = None

    @property
    def options(self) -> dict[str, Any]:
        from compiler.commands.arrays import parse_extents

        options = {name: value for name, value in vars(self).items() if name not in ("model", "inputs", "shape")}
        options["shapes"] = (
            dict(parse_extents(text, "--shape", "NAME=1,3,224,224") for text in self.shape or []) or None
        )
        return {name: value for name, value in options.items() if value is not None}

    def arrays(self, declared: Callable[[Collection[str]], list["Declared"]]) -> dict[str, "Array"]:
        """`declared` gives the model's inputs, with the defaults that `--shape` overrides."""
        from compiler.commands.arrays import gather_inputs

        shapes = self.options.get("shapes", {})
        return gather_inputs(declared(shapes), self.inputs, shapes)

    def check_output(self, path: Path) -> None:
        for source, role in (self.model, "the model itself"), (self.inputs, "the file of inputs"):
            if source and source.exists() and path.exists() and path.samefile(source):
                raise compiler.InputError(f"{path} is {role}; pass another --output")

    def compiled(self) -> "compiler.CompiledModel":
        if self.model.suffix != COMPILED_SUFFIX:
            return compiler.compile(self.model, **self.options)
        if self.options:
            raise compiler.InputError(
                f"{self.model} is already compiled, so its {', '.join(self.options)} cannot be changed"
            )
        return compiler.load(self.model)

    def job(self) -> tuple["Job", dict[str, "Array"]]:
        """The model before it is compiled, and inputs for it."""
        from compiler.frontend.model_file import read_model
        from compiler.frontend.signature import declared_inputs
        from compiler.options import parse_options
        from compiler.pipeline import Job

        if self.model.suffix == COMPILED_SUFFIX:
            raise compiler.InputError(f"{self.model} is already compiled; this command needs the ONNX file")
        options, model = parse_options(self.options), read_model(self.model)
        arrays = self.arrays(partial(declared_inputs, model.proto.graph))
        return Job.for_inputs(model, options, arrays), arrays


def takes_model_arguments(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of `ModelArguments` in place of the command's first parameter."""

    @wraps(command)
    def wrapper(**given: Any) -> None:
        command(ModelArguments(**{field.name: given.pop(field.name) for field in fields(ModelArguments)}), **given)

    model, *shared = inspect.signature(ModelArguments).parameters.values()
    _, *own = inspect.signature(command).parameters.values()
    parameters = [model, *own, *shared]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
