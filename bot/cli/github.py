"""`perfbot github`: one command for each step of the workflows."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli.output import EXIT_CODES, console_progress

app = typer.Typer(help="The steps of the workflows that `perfbot init` writes.", no_args_is_help=True)

RepositoryOption = Annotated[Path, typer.Option(help="Where the job's commits are kept.")]
PlanOption = Annotated[Path, typer.Option(help="The file that nightly-plan wrote.")]


@app.command()
def plan() -> None:
    """Turn the event into a job, or answer a command that needs none."""
    from bot.actions import steps

    steps.plan()


@app.command()
def fetch(repository: RepositoryOption) -> None:
    """Fetch the job's commits."""
    from bot.actions import steps

    steps.fetch_commits(repository)


@app.command()
def measure(
    repository: RepositoryOption,
    shard: Annotated[int, typer.Option(min=1, help="Which of the job's shards.")],
    out: Annotated[Path, typer.Option(help="The folder for the samples.")],
) -> None:
    """Build and race one shard. This runs the pull request's code, so give it no token."""
    from bot.actions import steps

    with console_progress() as progress:
        steps.measure(repository, shard, out, progress)


@app.command()
def report() -> None:
    """Mark a run as started, or judge its samples and post the comment and the status."""
    from bot.actions import steps

    steps.report()


@app.command()
def warm() -> None:
    """Fill the caches with this commit's models, reference outputs and build."""
    from bench_suite.cache import content_key
    from bot.actions import runner
    from bot.compare import pipeline

    with console_progress() as progress:
        cases = pipeline.warm(Path.cwd(), progress)
    runner.set_outputs(models_key=content_key(sorted(case.digest for case in cases)))


@app.command()
def nightly_plan(out: Annotated[Path, typer.Option(help="The file for the plan.")]) -> None:
    """Fetch the history, and work out which rows are due tonight."""
    from bot.actions import nightly_steps

    with console_progress() as progress:
        nightly_steps.plan(out, progress)


@app.command()
def nightly_fetch(plan: PlanOption) -> None:
    """Fetch the commits that the night races, with their files in Git LFS."""
    from bot.actions import nightly_steps

    with console_progress() as progress:
        nightly_steps.fetch_commits(plan, progress)


@app.command()
def nightly_measure(
    plan: PlanOption,
    shard: Annotated[int, typer.Option(min=1, help="Which of the night's shards.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
) -> None:
    """Race, confirm and bisect one shard. This builds the compiler, so give it no token."""
    from bot.actions import nightly_steps

    with console_progress() as progress:
        nightly_steps.measure(plan, shard, out, progress)


@app.command()
def nightly_record(
    plan: PlanOption, results: Annotated[Path, typer.Option(help="The folder with the shards' results.")]
) -> None:
    """Store the night, and open and close issues. It fails if the night did, but not for a regression."""
    from bot.actions import nightly_steps

    with console_progress() as progress:
        run = nightly_steps.store(plan, results, progress)
    raise typer.Exit(EXIT_CODES["error" if run.failed else "ok"])


@app.command()
def releases(base: str, head: str) -> None:
    """Race two tags on the nightly suite, for the job's summary. The exit code is that of `compare`."""
    from bot.actions import nightly_steps

    with console_progress() as progress:
        verdict = nightly_steps.compare_releases(base, head, progress)
    raise typer.Exit(EXIT_CODES[verdict])
