"""The `perfbot` command. Each command imports what it needs, so that `--help` is quick."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from bot.cli import github as github_cli
from bot.cli.output import EXIT_CODES, Format, console_progress, print_result, run_command, show, verdict_on_error
from bot.core.errors import InputError
from bot.core.values import parse_models, parse_options, parse_resolution, parse_shard

if TYPE_CHECKING:
    from bot.compare.request import Request

Given = TypeVar("Given")
Parsed = TypeVar("Parsed")

FormatOption = Annotated[Format, typer.Option("--format", help="How to print the result.")]
SuiteOption = Annotated[str | None, typer.Option(help="A bundled suite or a suite file. Default: the config's.")]
ModelsOption = Annotated[str, typer.Option(help="Row names or globs, separated by commas.", show_default=False)]
ResolutionOption = Annotated[str | None, typer.Option(help="The change that must not be missed, such as 3%.")]
app = typer.Typer(
    help="Find performance and accuracy regressions in an ML compiler.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(github_cli.app, name="github")
HistoryOption = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder that holds the history.")]
BranchOption = Annotated[
    str | None, typer.Option(help="Or the branch of origin that does. Default under Actions: perfbot-history.")
]


class Metric(StrEnum):
    speed = "speed"
    accuracy = "accuracy"


@app.command()
def compare(
    base: Annotated[
        str | None, typer.Argument(help="Default: the merge base with the default branch, or the parent.")
    ] = None,
    head: Annotated[str | None, typer.Argument(help="Default: the working tree, with uncommitted edits.")] = None,
    suite: SuiteOption = None,
    models: ModelsOption = "",
    resolution: ResolutionOption = None,
    shard: Annotated[str, typer.Option(help="Measure one part of the rows; `perfbot report` joins the parts.")] = "1/1",
    base_option: Annotated[list[str] | None, typer.Option(metavar="K=V", help="For the base's prepare().")] = None,
    head_option: Annotated[list[str] | None, typer.Option(metavar="K=V", help="For the head's prepare().")] = None,
    output: FormatOption = Format.terminal,
    save: Annotated[Path | None, typer.Option(help="Write the raw samples to this file.")] = None,
) -> None:
    """Build two revisions, race them and recommend whether to merge."""
    from bot.compare.pipeline import measure
    from bot.judge.verdicts import judge_shard
    from bot.system.files import check_writable, write_samples

    index, shards = _parsed(parse_shard, shard)
    request = replace(
        _request_from(suite, models, resolution),
        base=base,
        head=head,
        shard=index,
        shards=shards,
        base_options=_parsed(parse_options, base_option or []),
        head_options=_parsed(parse_options, head_option or []),
    )
    if save:
        check_writable(save)
    with verdict_on_error(output), console_progress() as progress:
        samples = measure(request, progress)
    try:
        if save:
            write_samples(samples, save)
    finally:
        code = show(judge_shard(samples), output)
    raise typer.Exit(code)


@app.command()
def report(
    samples: Annotated[list[Path], typer.Argument(help="Files from `compare --save`: one, or every shard's.")],
    output: FormatOption = Format.terminal,
) -> None:
    """Judge saved samples again, joining shards."""
    from bot.core.documents import read_samples
    from bot.judge.added_rows import judge_with_added_rows

    shards = []
    with console_progress() as progress:
        for path in samples:
            progress.step(f"Reading {path}")
            shards.append(read_samples(path))
        progress.step("Judging")
        result = judge_with_added_rows(shards)
    raise typer.Exit(show(result, output))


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
    from bot.compare.pipeline import installed_peers, race_peers
    from bot.judge.peers import judge_peers
    from bot.report.peers import PEER_TITLES

    options = _parsed(parse_options, option or [])
    request = replace(_request_from(suite, models, resolution), threads=threads, head_options=options)
    installed = installed_peers()
    for peer in PEER_TITLES.keys() - installed:
        typer.echo(f"{PEER_TITLES[peer]} is left out: install perfbot's `peers` extra to race it.", err=True)
    with verdict_on_error(output), console_progress() as progress:
        races = race_peers(request, installed, progress)
    raise typer.Exit(show(judge_peers(races), output))


@app.command("models")
def list_models(
    suite: SuiteOption = None,
    models: ModelsOption = "",
    build: Annotated[bool, typer.Option("--build", help="Make the models and reference outputs now.")] = False,
) -> None:
    """List a suite's rows, and build them ahead of time."""
    from rich.console import Console

    from bench_suite.suites import load_suite, select_rows
    from bot.core.config import Config, read_config, refuse_misplaced_keys
    from bot.report.models import models_page
    from bot.report.terminal import print_page
    from bot.system.cache import cache_in_use, trim_cache

    root, config = Path.cwd(), Config()
    if suite is None:
        root = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
        config = read_config(root, "the working tree") or config
        suite = config.suite
    rows = select_rows(load_suite(suite, root), parse_models(models))
    refuse_misplaced_keys(config, rows)
    if build:
        from bot.compare.pipeline import prepare_cases

        with cache_in_use(), console_progress() as progress:
            prepare_cases(rows, progress)
            trim_cache()
    print_page(models_page(suite, rows, is_built=build), Console())


@app.command()
def cache(clear: Annotated[bool, typer.Option("--clear", help="Remove all that no run is using.")] = False) -> None:
    """Show or clear the cache of builds and models."""
    from bench_suite.cache import cache_root
    from bot.system.cache import BUILDS, MODELS, clear_cache

    if clear:
        with console_progress() as progress:
            progress.step("Clearing the cache")
            if clear_cache():
                typer.echo("Another perfbot is running, and what it uses was kept.", err=True)
    typer.echo(cache_root())
    for title, quota in (("Builds", BUILDS), ("Models", MODELS)):
        sizes = quota.sizes()
        typer.echo(f"{title}: {len(sizes)}, in {sum(sizes) / 2**30:.2f} of {quota.most_bytes / 2**30:g} GB")


@app.command()
def calibrate(
    suite: SuiteOption = None,
    models: ModelsOption = "",
    resolution: Annotated[str | None, typer.Option(help="The slowdown to plant. Default: the config's.")] = None,
    seconds: Annotated[int, typer.Option(min=0, help="Start no further race after this long.")] = 120,
    output: FormatOption = Format.terminal,
) -> None:
    """Race the working tree against itself, to learn what this machine can resolve."""
    from bot.compare.pipeline import race_itself
    from bot.judge import calibration

    request = _request_from(suite, models, resolution)
    start = time.monotonic()
    with verdict_on_error(output), console_progress() as progress:
        races = race_itself(request, seconds, progress)
        progress.step("Replaying the launches")
        result = calibration.calibrate(races, time.monotonic() - start)
    raise typer.Exit(show(result, output))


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
    from bot.actions.init import choose_connection, install, scaffold_adapter, try_backend
    from bot.core.config import read_config
    from bot.system.git import Git

    root = Git.containing(Path.cwd()).root
    backend, build = choose_connection(root, backend, build)
    for line in install(root, source, backend=backend, build=build):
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


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address for webhooks.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65534, help="Their port.")] = 8080,
    dashboard_host: Annotated[str, typer.Option(help="The address for the pages, which have no login.")] = "127.0.0.1",
    dashboard_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: the next port.")] = None,
    data_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the queue, history and caches. Default: the user's data.")
    ] = None,
    worker: Annotated[bool, typer.Option("--worker", help="Only measure, for a server on the same database.")] = False,
    measure: Annotated[bool, typer.Option(help="Without it, the server leaves measuring to workers.")] = True,
) -> None:
    """Run as a GitHub App. The other settings are environment variables: see docs/reference/service.md."""
    if not all(map(find_spec, ("dbos", "pydantic_settings", "starlette", "uvicorn"))):
        raise InputError('serve needs the `service` extra: in a clone of perfbot, run `pip install ".[service]"`')
    if worker and not measure:
        raise InputError("a worker with --no-measure would have nothing to do")
    from platformdirs import user_data_path

    from bot.service.settings import read_settings

    settings = read_settings(data_dir or user_data_path("perfbot"), is_server=not worker, measures=measure)
    from bot.service.app import run

    run(settings, (host, port), (dashboard_host, dashboard_port or port + 1))


@app.command("bisect")
def find_commit(
    good: Annotated[str, typer.Argument(help="A revision from before the change.")],
    bad: Annotated[str, typer.Argument(help="A revision from after it.")],
    suite: SuiteOption = None,
    models: ModelsOption = "",
    resolution: ResolutionOption = None,
    metric: Annotated[Metric | None, typer.Option(help="Follow only this. Default: whatever got worse.")] = None,
    output: FormatOption = Format.terminal,
) -> None:
    """Find the commit behind a change of speed or accuracy."""
    from bot.nightly import wording
    from bot.nightly.bisect import bisect
    from bot.nightly.racer import Racer

    with console_progress() as progress:
        racer = Racer.under(bad, _request_from(suite, models, resolution), progress, nightly=False)
        result = bisect(racer, good, bad, metric)
    print_result(result, wording.bisect_page(result.overall, result.changes, result.culprit), output)
    raise typer.Exit(EXIT_CODES["ok" if result.commit else "inconclusive"])


@app.command()
def nightly(
    history: HistoryOption = None,
    branch: BranchOption = None,
    suite: SuiteOption = None,
    models: ModelsOption = "",
    resolution: ResolutionOption = None,
    anchor: Annotated[str | None, typer.Option(metavar="REV", help="Measure drift from here, from now on.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="REV|DATE", help="First fill in each commit from this one, or this day, on.")
    ] = None,
    accept: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Accept this open regression.")] = None,
    output: FormatOption = Format.terminal,
) -> None:
    """Race HEAD against the last measured commit and the anchor, and bisect what got worse."""
    from bot.actions.history import github_if_any, open_history, warn
    from bot.nightly import night, wording
    from bot.nightly.racer import Racer
    from bot.nightly.state import State

    with console_progress() as progress, open_history(history, branch, progress.step, to_write=True) as store:
        racer = Racer.under("HEAD", _request_from(suite, models, resolution), progress, nightly=True)
        state = State.after(store.runs(warn))
        run = night.nightly(racer, store, state, github_if_any(), anchor=anchor, since=since, accept=accept or [])
    print_result(run, wording.night_page(run, state), output)
    raise typer.Exit(EXIT_CODES[run.verdict])


@app.command("history")
def export(history: HistoryOption = None, branch: BranchOption = None) -> None:
    """Print the history as CSV: a line for each row of each run."""
    from bot.actions.history import open_history, warn
    from bot.nightly.dashboard.table import history_table, write_csv

    with console_progress() as progress, open_history(history, branch, progress.step) as store:
        table = history_table(store.runs(warn))
    write_csv(table, sys.stdout)


@app.command()
def dashboard(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the site.")],
    history: HistoryOption = None,
    branch: BranchOption = None,
) -> None:
    """Write a static site that shows the history."""
    from bot.actions.history import open_history, warn
    from bot.nightly.dashboard.site import write_site

    with console_progress() as progress, open_history(history, branch, progress.step) as store:
        for damage in write_site(store, out):
            warn(damage)
    typer.echo(out / "index.html")


def _parsed(parser: Callable[[Given], Parsed], text: Given) -> Parsed:
    try:
        return parser(text)
    except ValueError as error:
        raise InputError(str(error)) from error


def _request_from(suite: str | None, models: str, resolution: str | None) -> "Request":
    from bot.compare.request import Request

    return Request(
        repository=Path.cwd(),
        suite=suite,
        suite_root=Path.cwd() if suite and Path(suite).is_file() else None,  # a named file needn't be committed
        models=parse_models(models),
        resolution=None if resolution is None else _parsed(parse_resolution, resolution),
    )


def main() -> None:
    run_command(app)
