"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from bot.cli.output import Format
from bot.core.errors import InputError
from bot.core.values import parse_models, parse_resolution

if TYPE_CHECKING:
    from bot.compare.request import Request

Given = TypeVar("Given")
Parsed = TypeVar("Parsed")

FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
SuiteOption = Annotated[str | None, typer.Option(help="A bundled suite or a suite file. Default: the config's.")]
ModelsOption = Annotated[str, typer.Option(help="Row names or globs, separated by commas.", show_default=False)]
ResolutionOption = Annotated[str | None, typer.Option(help="The change that must not be missed, such as 3%.")]


def parsed(parser: Callable[[Given], Parsed], text: Given) -> Parsed:
    try:
        return parser(text)
    except ValueError as error:
        raise InputError(str(error)) from error


def request_from(suite: str | None, models: str, resolution: str | None) -> "Request":
    from bot.compare.request import Request

    return Request(
        repository=Path.cwd(),
        suite=suite,
        suite_root=Path.cwd() if suite and Path(suite).is_file() else None,  # a named file needn't be committed
        models=parse_models(models),
        resolution=None if resolution is None else parsed(parse_resolution, resolution),
    )
