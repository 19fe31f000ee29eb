"""`perfbot bisect`, `nightly`, `history` and `dashboard`. Each imports what it needs, so that `--help` is quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bot.cli.options import FormatOption, ModelsOption, ResolutionOption, SuiteOption, request_from
from bot.cli.output import EXIT_CODES, Format, console_progress, print_result

app = typer.Typer()

HistoryOption = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder that holds the history.")]
BranchOption = Annotated[
    str | None, typer.Option(help="Or the branch of origin that does. Default under Actions: perfbot-history.")
]


class Metric(StrEnum):
    speed = "speed"
    accuracy = "accuracy"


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
        racer = Racer.under(bad, request_from(suite, models, resolution), progress, nightly=False)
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
        racer = Racer.under("HEAD", request_from(suite, models, resolution), progress, nightly=True)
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
