"""The `perfbot` command. Each command imports what it needs, so that `--help` is quick."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from bench_suite.errors import SuiteError
from bot.arguments import parse_models, parse_options, parse_resolution, parse_shard
from bot.errors import DISK_FULL, InputError, RunError
from bot.github.actions import cli as github_cli

if TYPE_CHECKING:
    from bot.judge.calibration import Calibration
    from bot.judge.peers import PeersReport
    from bot.judge.results import Report

EXIT_CODES = {"ok": 0, "improvement": 0, "regression": 1, "inconclusive": 3, "error": 3}
BAD_INPUT = 2

Given = TypeVar("Given")
Parsed = TypeVar("Parsed")


class Format(StrEnum):
    terminal = "terminal"
    markdown = "markdown"
    json = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
SuiteOption = Annotated[str | None, typer.Option(help="A bundled suite or a suite file. Default: the config's.")]
ModelsOption = Annotated[str, typer.Option(help="Row names or globs, separated by commas.", show_default=False)]

app = typer.Typer(
    help="Find performance and accuracy regressions in an ML compiler.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(github_cli.app, name="github")


@app.command()
def compare(
    base: Annotated[
        str | None, typer.Argument(help="Default: the merge base with the default branch, or the parent.")
    ] = None,
    head: Annotated[str | None, typer.Argument(help="Default: the working tree, with uncommitted edits.")] = None,
    suite: SuiteOption = None,
    models: ModelsOption = "",
    resolution: Annotated[str | None, typer.Option(help="The change that must not be missed, such as 3%.")] = None,
    shard: Annotated[str, typer.Option(help="Measure one part of the rows; `perfbot report` joins the parts.")] = "1/1",
    base_option: Annotated[list[str] | None, typer.Option(metavar="K=V", help="For the base's prepare().")] = None,
    head_option: Annotated[list[str] | None, typer.Option(metavar="K=V", help="For the head's prepare().")] = None,
    output: FormatOption = Format.terminal,
    save: Annotated[Path | None, typer.Option(help="Write the raw samples to this file.")] = None,
) -> None:
    """Build two revisions, race them and recommend whether to merge."""
    from bot.judge.verdicts import judge_shard
    from bot.pipeline import measure
    from bot.progress import console_progress
    from bot.request import Request
    from bot.samples import check_writable, write_samples

    index, shards = _parse(parse_shard, shard)
    request = Request(
        repository=Path.cwd(),
        base=base,
        head=head,
        suite=suite,
        suite_root=_suite_root(suite),
        models=parse_models(models),
        resolution=None if resolution is None else _parse(parse_resolution, resolution),
        shard=index,
        shards=shards,
        base_options=_parse(parse_options, base_option or []),
        head_options=_parse(parse_options, head_option or []),
    )
    if save:
        check_writable(save)
    with _verdict_on_error(output), console_progress() as progress:
        samples = measure(request, progress)
    try:
        if save:
            write_samples(samples, save)
    finally:
        code = _show(judge_shard(samples), output)
    raise typer.Exit(code)


@app.command()
def report(
    samples: Annotated[list[Path], typer.Argument(help="Files from `compare --save`: one, or every shard's.")],
    output: FormatOption = Format.terminal,
) -> None:
    """Judge saved samples again, joining shards."""
    from bot.own_rows import judge_with_own_rows
    from bot.samples import read_samples

    raise typer.Exit(_show(judge_with_own_rows([read_samples(path) for path in samples]), output))


@app.command()
def peers(
    suite: SuiteOption = None,
    models: ModelsOption = "",
    threads: Annotated[int | None, typer.Option(min=1, max=4096, help="For every row. Default: the row's own.")] = None,
    resolution: Annotated[str, typer.Option(help="Measure until each ratio is known to within this.")] = "5%",
    option: Annotated[list[str] | None, typer.Option(metavar="K=V", help="For the compiler's prepare().")] = None,
    output: FormatOption = Format.terminal,
) -> None:
    """Race the working tree against ONNX Runtime and OpenVINO."""
    from importlib.util import find_spec

    from bot.judge.peers import judge_peers
    from bot.progress import console_progress
    from bot.report.peers import PEER_TITLES
    from bot.request import Request
    from bot.series import race_peers

    request = Request(
        repository=Path.cwd(),
        suite=suite,
        suite_root=_suite_root(suite),
        models=parse_models(models),
        resolution=_parse(parse_resolution, resolution),
        threads=threads,
        head_options=_parse(parse_options, option or []),
    )
    installed = [peer for peer in PEER_TITLES if find_spec(peer)]
    for peer in PEER_TITLES.keys() - installed:
        typer.echo(f"{PEER_TITLES[peer]} is left out: install perfbot's `peers` extra to race it.", err=True)
    with _verdict_on_error(output), console_progress() as progress:
        races = race_peers(request, installed, progress)
    raise typer.Exit(_show(judge_peers(races), output))


@app.command()
def calibrate(
    suite: SuiteOption = None,
    models: ModelsOption = "",
    resolution: Annotated[str | None, typer.Option(help="The slowdown to plant. Default: the config's.")] = None,
    seconds: Annotated[int, typer.Option(min=0, help="Start no further race after this long.")] = 120,
    output: FormatOption = Format.terminal,
) -> None:
    """Race the working tree against itself, to learn what this machine can resolve."""
    import time

    from bot.judge import calibration
    from bot.progress import console_progress
    from bot.request import Request
    from bot.series import race_itself

    request = Request(
        repository=Path.cwd(),
        suite=suite,
        suite_root=_suite_root(suite),
        models=parse_models(models),
        resolution=None if resolution is None else _parse(parse_resolution, resolution),
    )
    start = time.monotonic()
    with _verdict_on_error(output), console_progress() as progress:
        races = race_itself(request, seconds, progress)
        progress.step("Replaying the launches")
        result = calibration.calibrate(races, time.monotonic() - start)
    raise typer.Exit(_show(result, output))


@app.command()
def init(
    source: Annotated[
        str | None, typer.Option(metavar="URL@COMMIT", help="The perfbot to pin. Default: where this one came from.")
    ] = None,
    backend: Annotated[str | None, typer.Option(help="An onnx.backend module. Default: a new adapter.")] = None,
    build: Annotated[str | None, typer.Option(help="The build command. Default: a guess from the files.")] = None,
    check: Annotated[bool, typer.Option(help="End by building, and running one small model.")] = True,
) -> None:
    """Write the config, a backend adapter and the GitHub workflows. Run it again to upgrade and to check them."""
    from bot.adoption import choose_connection, scaffold_adapter, try_backend
    from bot.builds.git import Git
    from bot.config import read_config
    from bot.github.actions.install import install
    from bot.progress import console_progress

    root = Git.containing(Path.cwd()).root
    connection = choose_connection(root, backend, build)
    for line in install(root, source, backend=connection.backend, build=connection.build):
        typer.echo(line)
    config = read_config(root, "the working tree")
    assert config
    for line in scaffold_adapter(root, config.backend):
        typer.echo(line)
    if check:
        with console_progress() as progress:
            works, message = try_backend(root, config.backend, progress)
        typer.echo(message)
        raise typer.Exit(0 if works else 1)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda received, _: sys.exit(128 + received))  # unwinds, so everything is cleared up
    try:
        app()
    except (InputError, SuiteError, RunError, OSError) as error:
        from bot.processes.environment import scrub
        from bot.report.page import one_line

        typer.echo(f"error: {one_line(scrub(str(error)))}", err=True)
        sys.exit(BAD_INPUT if _is_bad_input(error) else EXIT_CODES["error"])
    except Exception:
        sys.excepthook(*sys.exc_info())
        sys.exit(EXIT_CODES["error"])  # Python's own status, 1, would read as a regression


def _is_bad_input(error: Exception) -> bool:
    # A full disk can surface as git's error or the zoo's.
    return isinstance(error, InputError | SuiteError) and DISK_FULL not in str(error)


@contextlib.contextmanager
def _verdict_on_error(output: Format) -> Iterator[None]:
    """A script that reads the JSON gets a verdict even if the run breaks off."""
    try:
        yield
    except Exception as error:
        if output == Format.json and not _is_bad_input(error):
            typer.echo('{"verdict": "error", "rows": []}')
        raise


def _parse(parser: Callable[[Given], Parsed], text: Given) -> Parsed:
    try:
        return parser(text)
    except ValueError as error:
        raise InputError(str(error)) from error


def _suite_root(suite: str | None) -> Path | None:
    """A file that the user names is theirs to name, committed or not."""
    return Path.cwd() if suite and Path(suite).is_file() else None


def _show(result: "Report | PeersReport | Calibration", output: Format) -> int:
    from rich.console import Console

    from bot.judge.calibration import Calibration
    from bot.judge.results import Report
    from bot.report.calibration import calibration_page
    from bot.report.comparison import comparison_page
    from bot.report.markdown import render_markdown
    from bot.report.peers import peers_page
    from bot.report.terminal import print_page

    if isinstance(result, Report):
        page = comparison_page(result)
    else:
        page = calibration_page(result) if isinstance(result, Calibration) else peers_page(result)
    if output == Format.json:
        typer.echo(result.model_dump_json(indent=2, ensure_ascii=True))
    elif output == Format.markdown:
        typer.echo(render_markdown(page), nl=False)
    else:
        print_page(page, Console())
    return EXIT_CODES[result.verdict]
